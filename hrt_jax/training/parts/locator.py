"""A small network that finds the parts in a grid of frozen features."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from hrt_jax.compute.compilation import compile_for
from hrt_jax.compute.precision import matmul_precision
from hrt_jax.config import base_config
from hrt_jax.features.inputs import Features, Row
from hrt_jax.features.parts import NEAR, annotated_maps, patch_centres
from hrt_jax.io.progress import progress_bar
from hrt_jax.models import Classes, Model, Params
from hrt_jax.training.batches import Batches
from hrt_jax.training.step import Batch, Trainer

VERSION = 1  # Names the cached locators: raise it when their training changes.
STEPS, BATCH_SIZE, LEARNING_RATE = 600, 16, 3e-3

Locations = Float[np.ndarray, "image point 2"]
Membership = Bool[np.ndarray, "part point"]


class Locator(nn.Module):
    num_parts: int
    width: int = 64

    @nn.compact
    def __call__(
        self, patches: Float[Array, "*batch patch channel"]
    ) -> Float[Array, "*batch part patch+1"]:
        """Each part's log probability of each patch and, last, of being hidden."""
        patches = jax.nn.standardize(patches.astype(jnp.float32))
        hidden = nn.relu(nn.Dense(self.width, name="hidden")(patches))
        logits = nn.Dense(self.num_parts, name="places")(hidden).mT
        absent = nn.Dense(self.num_parts, name="absent")(hidden.max(axis=-2))
        return nn.log_softmax(jnp.concatenate([logits, absent[..., None]], axis=-1))


def fit_locator(
    grids: Features, locations: Locations, membership: Membership
) -> Params:
    module, num_patches = Locator(len(membership)), len(grids[0].regions)

    def read(images: np.ndarray) -> Batch:
        maps = np.stack(
            [annotated_maps(x, membership, num_patches) for x in locations[images]]
        )
        hidden = ~maps.any(axis=-1, keepdims=True)
        return Batch(grids.inputs(images), np.concatenate([maps, hidden], axis=-1))

    model = Model(
        init=lambda key, inputs, _: module.init(key, inputs.regions)["params"],
        apply=lambda params, inputs, _: module.apply(
            {"params": params}, inputs.regions
        ),
        losses=lambda log_maps, maps, _: {
            "cross_entropy": -(maps * log_maps).sum(-1).mean()
        },
    )
    config = base_config()
    config.train.update(epochs=1, optimizer="adam", schedule="cosine")
    config.train.update(learning_rate=LEARNING_RATE, weight_decay=0.0)
    trainer, no_classes = Trainer(model, config, STEPS), Classes(*jnp.zeros(2))
    order = Batches([grids], np.arange(len(grids)), BATCH_SIZE, seed=0, min_steps=STEPS)
    rows = order.rows(0)[:STEPS]
    batches, example = map(read, rows), read(rows[0])
    state = jax.jit(trainer.init)(jax.random.key(0), example, no_classes)
    step = compile_for(trainer.step, state, example, no_classes, precision="float32")
    with progress_bar(
        "Training the part locator", batches, total=STEPS, unit="step"
    ) as bar:
        for batch in bar:
            state = jax.block_until_ready(step(state, batch, no_classes)[0])
    return jax.tree.map(np.asarray, state.params)


def detected_maps(params: Params, grid: Row) -> Float[np.ndarray, "part patch"]:
    """Each part's weights over the patches: zeros where it is probably hidden."""
    return maps_of(np.exp(np.asarray(locate(params, grid.regions))))


def maps_of(shares: Any) -> Any:
    """From `Locator`'s probabilities. It takes JAX's arrays as well as NumPy's."""
    maps, is_visible = shares[..., :-1], shares[..., -1:] < 0.5
    return is_visible * maps / maps.sum(axis=-1, keepdims=True).clip(min=1e-30)


def locator_accuracy(
    params: Params, grids: Features, locations: Locations, membership: Membership
) -> float | None:
    """The percentage of visible parts whose best patch is near one of their points."""
    found = visible = 0
    for index, points in enumerate(locations):
        places = np.asarray(locate(params, grids[index].regions))[:, :-1]
        peaks = patch_centres(places.shape[1])[places.argmax(axis=1)]
        distances = np.linalg.norm(peaks[:, None] - points, axis=-1)
        found += (membership & (distances <= NEAR)).any(axis=1).sum()
        visible += (membership & ~np.isnan(distances)).any(axis=1).sum()
    return float(100 * found / visible) if visible else None


@jax.jit
def locate(params: Params, patches: Array) -> Any:
    with matmul_precision(
        "float32"
    ):  # Its maps are cached, and must not depend on the hardware.
        return Locator(len(params["places"]["bias"])).apply({"params": params}, patches)
