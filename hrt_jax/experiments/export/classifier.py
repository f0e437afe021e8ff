"""A run as one function, from an image's pixels to its probabilities."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from hrt_jax.backbones import Backbone
from hrt_jax.compute.precision import matmul_precision
from hrt_jax.evaluation.metrics import add_gamma
from hrt_jax.features.inputs import Inputs
from hrt_jax.inference.candidates import Candidates
from hrt_jax.inference.strangers import known_odds
from hrt_jax.inference.trained_run import TrainedRun
from hrt_jax.models import Params
from hrt_jax.training.parts.locator import locate, maps_of


class Classifier(NamedTuple):
    towers: dict[str, Backbone]
    classify: Callable[..., dict[str, Array]]
    """(each tower's uint8 square of one image) -> the outputs, by name."""


def classifier(run: TrainedRun, among: Candidates) -> Classifier:
    """What `predict` computes, with all products in float32."""
    towers = {
        name: dataclasses.replace(tower, precision="float32")
        for name, tower in run.towers._asdict().items()
        if tower
    }
    locator = None if run.config.features.regions == "grid" else run.folder.locator()
    odds = known_odds(run, among)
    with matmul_precision("float32"):
        classes = run.scorer(among.vectors, 1).embed(run.params)

    @jax.jit
    def score(params: Params, classes: Any, features: Any) -> dict[str, Array]:
        features = jax.tree.map(_as_stored, features)
        regions = features[0][0]
        mask = jnp.ones(regions.shape[:2], bool)
        if locator:
            regions, mask = _parts(locator, regions)
        inputs = Inputs(regions, mask, jnp.hstack([x for _, x in features]))
        scores = run.model.apply(params, inputs, classes).class_scores[0]
        lifted = add_gamma(scores, run.gamma, among.is_unseen)
        temperature = run.temperatures.among(among.is_unseen)
        outputs = {"probabilities": jax.nn.softmax(lifted / temperature)}
        if odds:
            outputs["unknown"] = jax.nn.sigmoid(-odds(scores[None], inputs.summary)[0])
        return outputs

    def classify(*squares: Any) -> dict[str, Array]:
        pairs = zip(towers.values(), squares, strict=True)
        features = [tower(square[None]) for tower, square in pairs]
        with matmul_precision("float32"):
            return score(run.params, classes, features)

    return Classifier(towers, classify)


def _as_stored(features: Array) -> Array:
    """Rounds to float16, as extraction does. The converter would drop two casts."""
    return jax.lax.reduce_precision(features, exponent_bits=8, mantissa_bits=10)


def _parts(
    locator: Params, patches: Float[Array, "batch patch channel"]
) -> tuple[Array, Array]:
    """`TrainedRun.regions`, which is in NumPy: the parts, and which are visible."""
    maps = maps_of(jnp.exp(locate(locator, patches)))
    return _as_stored(maps @ patches), maps.sum(axis=-1) > 0
