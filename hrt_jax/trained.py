"""A finished run, put to use on new images and new classes."""

import copy
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np
from jaxtyping import Float
from ml_collections import ConfigDict

from hrt_jax.data.sources import ARRAYS
from hrt_jax.errors import InputError
from hrt_jax.evaluation.scoring import scorer
from hrt_jax.features.inputs import Features
from hrt_jax.features.supply import from_images
from hrt_jax.models import MODELS
from hrt_jax.parts.locator import detected_maps
from hrt_jax.parts.maps import pool
from hrt_jax.semantics.normalization import normalize
from hrt_jax.training.run_folder import RunFolder


def score_images(
    run: RunFolder,
    config: ConfigDict,
    images: Sequence[Path],
    class_vectors: Float[np.ndarray, "cls attr"],
) -> Float[np.ndarray, "image cls"]:
    """Each image's score for each class, without gamma and without the training data.

    A run on parts finds them with its locator, even if it trained on annotated ones.
    """
    if config.data.features or config.data.name == ARRAYS:
        raise InputError(
            f"The run in {run.path} trained on given features, and has no backbone to "
            "read images with."
        )
    run.check_finished()
    if not Path(config.features.dir).exists():  # The run has moved: use the cache.
        config = copy.deepcopy(config)
        config.features.dir = ""
    supply = from_images(config, images)
    run.check_inputs({"backbone": supply.fingerprints["backbone"]})
    features = grids = supply.centre()
    if config.features.regions != "grid":
        locator = jax.device_put(run.locator())
        features = Features(
            lambda x: pool(detected_maps(locator, grid := grids[x]), grid),
            np.arange(len(grids)),
        )

    semantics = run.semantics()
    seen = semantics["class_vectors"][~semantics["is_unseen"]]
    vectors = normalize(class_vectors, seen, config.semantics)
    model = MODELS[config.model.name](config, semantics["attribute_vectors"])
    return scorer(config, model, features, vectors)(run.checkpoints.restore("params"))
