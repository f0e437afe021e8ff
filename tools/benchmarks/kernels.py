"""Each routing kernel alone, forward and backward, over a batch of examples."""

import functools
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np

from benchmarks.timing import Row, Stopwatch, fastest, stopwatch, torch_device
from hrt_jax import routing

# Example, child, parent, dim. HRT's EM routes each patch apart, to one parent.
SHAPES = {
    "em": {
        "CUB": (9800, 128, 1, 16),
        "capsules": (64, 288, 32, 16),
        "one": (1, 288, 32, 16),
    },
    "inverted": {
        "CUB": (50, 196, 312, 16),
        "SUN": (150, 49, 102, 16),
        "one": (1, 196, 312, 16),
    },
}
REVERSED = (0, 3, 2, 1)
ITERATIONS = {"em": 5, "inverted": 2}


def rows() -> Iterator[Row]:
    for kernel, shapes in SHAPES.items():
        yield from (tuned := [row(kernel, name) for name in shapes])
        plain = functools.partial(tuned[-1].ours, is_tuned=False)
        yield tuned[-1]._replace(path=f"kernel, {kernel}, plain jit", ours=plain)


def row(kernel: str, name: str) -> Row:
    shape = SHAPES[kernel][name]
    ours, peer = (functools.partial(x, kernel, shape) for x in (_jax, _torch))
    return Row(f"kernel, {kernel}", name, ours, [peer])


def _arguments(kernel: str, shape: tuple[int, ...]) -> list[np.ndarray]:
    """The votes, and the children's activations or the first parents."""
    second = shape[:2] if kernel == "em" else (shape[0], *shape[2:])
    return [np.random.default_rng(0).random(x, np.float32) for x in (shape, second)]


def _jax(
    kernel: str, shape: tuple[int, ...], _: Path, is_tuned: bool = True
) -> Stopwatch:
    """Tuned, it is under `routing.jit`, and the votes are stored with children last."""
    route = getattr(routing, f"{kernel}_routing")
    route = functools.partial(route, num_iters=ITERATIONS[kernel])
    if kernel == "em":
        route = functools.partial(route, background=True)

    def loss(votes: jax.Array, second: jax.Array) -> jax.Array:
        votes = votes.transpose(REVERSED) if is_tuned else votes
        return jax.vmap(route)(votes, second).parents[..., 0].sum()

    votes, second = _arguments(kernel, shape)
    votes = votes.transpose(REVERSED).copy() if is_tuned else votes
    arguments = jax.device_put((votes, second))
    gradient = (routing.jit if is_tuned else jax.jit)(jax.grad(loss, argnums=(0, 1)))
    return stopwatch(lambda: jax.block_until_ready(gradient(*arguments)))


def _torch(kernel: str, shape: tuple[int, ...], _: Path) -> Stopwatch:
    """Eager, in the faster of the same two layouts."""
    import torch

    from benchmarks import torch_routing

    route = getattr(torch_routing, f"{kernel}_routing")
    device = torch_device()
    votes, second = (torch.tensor(x, device=device) for x in _arguments(kernel, shape))

    def gradient(*arguments: torch.Tensor) -> None:
        loss = route(*arguments, ITERATIONS[kernel])[..., 0].sum()
        torch.autograd.grad(loss, arguments)[1].sum().item()

    layouts = votes, votes.permute(REVERSED).contiguous().permute(REVERSED)
    inputs = [(x.requires_grad_(), second.requires_grad_()) for x in layouts]
    return fastest([stopwatch(functools.partial(gradient, *x)) for x in inputs])
