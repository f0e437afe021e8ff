"""The ordinary step, compiled for all of a group's runs and for a block of batches."""

import functools
from collections.abc import Collection, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool

from hrt_jax.compute import devices
from hrt_jax.compute.allocator import release_stranded_memory
from hrt_jax.compute.chunks import vmap_items
from hrt_jax.compute.compilation import compile_for
from hrt_jax.models import Classes, Params
from hrt_jax.models.records import STATISTICS
from hrt_jax.training.feed import Block
from hrt_jax.training.group import Group, Swept, member, stack
from hrt_jax.training.step import Batch, State, Trainer

Losses = dict[str, Any]
_LARGE_STEP = 256 << 20  # What a smaller one strands is not worth paging in again.


class Dispatcher:
    """Runs the step on all devices, which split the runs if they can, else each batch.

    Call `compile`, then `start`, and then `advance` and `states` at will.
    """

    def __init__(self, group: Group, classes: Classes, steps_per_epoch: int):
        self._group, self._classes, self._steps = group, classes, steps_per_epoch
        self._split_runs = len(group) >= jax.device_count()
        spare = -len(group) % jax.device_count() if self._split_runs else 0
        self._slots = np.pad(np.arange(len(group)), (0, spare))

        def init(key: Array, swept: Swept, batch: Batch) -> State:
            return self._trainer(swept).init(key, batch, classes)

        self._init = jax.jit(init)

    def initial_state(self, number: int, example: Batch) -> State:
        key = jax.random.key(self._group.configs[number].seed)
        swept = member(self._group.swept, number)
        return jax.device_get(self._init(key, swept, example))

    def state_shapes(self, example: Batch) -> State:
        swept = member(self._group.swept, 0)
        return self._init.eval_shape(jax.random.key(0), swept, example)

    def compile(self, like: State, example: Block) -> None:
        """Compiles the step. Raises `TooManyRuns` if the runs do not fit in memory."""
        where = devices.sharding(split=self._split_runs)
        # The runs share them, and so also whatever depends on them and the batch alone.
        self._statistics = {x: y for x, y in like.params.items() if x == STATISTICS}
        states = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(
                (len(self._slots), *x.shape), x.dtype, sharding=where
            ),
            like.trained(),
        )
        swept = {x: y[self._slots] for x, y in self._group.swept.items()}
        self._fixed = (
            self._place(swept),
            devices.place((self._classes, self._statistics)),
        )
        self._advance = compile_for(
            self._run_block,
            *(states, self._mask(()), example, *self._fixed),
            precision=self._group.config.compute.matmul_precision,
            donate_first=True,
            results=(where, devices.sharding(split=False)),
        )
        memory: Any = self._advance.memory_analysis()
        is_large = memory.temp_size_in_bytes > _LARGE_STEP
        self._strands_memory = is_large and jax.default_backend() == "cpu"
        shared = sum(x.nbytes for x in example.pool) // jax.device_count()
        # The results count twice over, for the copies that are saved.
        needed = memory.argument_size_in_bytes + memory.temp_size_in_bytes
        needed += memory.output_size_in_bytes
        devices.require_room(
            len(self._group), needed - shared, devices.capacity() - shared
        )

    def start(self, states: Sequence[State]) -> None:
        self._states = self._place(
            stack([states[slot].trained() for slot in self._slots])
        )

    def advance(self, active: Collection[int], block: Block) -> Losses:
        """Starts on a block. Returns each loss term's sum over it, for each run."""
        arguments = self._states, self._mask(active), block, *self._fixed
        self._states, losses = self._advance(*arguments)
        if self._strands_memory:
            release_stranded_memory()
        return losses

    def states(self) -> State:
        """All runs' weights and optimiser states, stacked, as NumPy arrays."""
        count = len(self._group)
        states = jax.tree.map(lambda x: x[:count], devices.fetch(self._states))
        shared = jax.tree.map(
            lambda x: np.broadcast_to(x, (count, *x.shape)), self._statistics
        )
        return states._replace(params=states.params | shared)

    def _trainer(self, swept: Swept) -> Trainer:
        config = self._group.config_with(swept)
        return Trainer(self._group.build(config), config, self._steps)

    def _place(self, stacked: Any) -> Any:
        return devices.place(stacked, split=self._split_runs)

    def _mask(self, active: Collection[int]) -> Bool[Array, " run"]:
        return self._place(np.isin(np.arange(len(self._slots)), list(active)))

    def _run_block(
        self,
        states: State,
        active: Array,
        block: Block,
        swept: Swept,
        shared: tuple[Classes, Params],
    ) -> tuple[State, Losses]:
        @jax.jit  # Traced once, though its results' shapes are asked for too.
        def step_all(states: State, step: Array) -> tuple[State, Losses]:
            inputs, labels = block.batch(step)
            where = devices.sharding(split=not self._split_runs)
            batch = Batch(jax.lax.with_sharding_constraint(inputs, where), labels)
            step_chunk = functools.partial(self._step_chunk, batch, *shared)
            return self._group.map_chunks(step_chunk, inputs, states, swept, active)

        def add_step(step: Array, carry: tuple[State, Losses]) -> tuple[State, Losses]:
            states, losses = step_all(carry[0], step)
            return states, jax.tree.map(jnp.add, carry[1], losses)

        first = jnp.int32(0)
        if block.rows is None:
            return step_all(states, first)
        zeros = jax.tree.map(jnp.zeros_like, step_all.eval_shape(states, first)[1])
        return jax.lax.fori_loop(first, block.num_steps, add_step, (states, zeros))

    def _step_chunk(
        self,
        batch: Batch,
        classes: Classes,
        statistics: Params,
        states: State,
        swept: Swept,
        active: Array,
    ) -> tuple[State, Losses]:
        """One step for a chunk of runs. Inactive runs keep their state."""

        def step(state: State, swept: Swept, is_active: Array) -> Any:
            whole = state._replace(params=state.params | statistics)
            new, losses = self._trainer(swept).step(whole, batch, classes)
            new = new.trained()
            return jax.tree.map(lambda *x: jnp.where(is_active, *x), new, state), losses

        step_each, arguments = jax.jit(vmap_items(step)), (states, swept, active)
        if len(active) == len(self._slots):
            return step_each(*arguments)
        zeros = jax.tree.map(jnp.zeros_like, step_each.eval_shape(*arguments)[1])
        return jax.lax.cond(
            active.any(), step_each, lambda x, *_: (x, zeros), *arguments
        )
