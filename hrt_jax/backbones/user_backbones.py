"""Makes a `Backbone` of a network that a user has written."""

import dataclasses
import functools
import hashlib
import inspect
import math
from collections.abc import Callable
from typing import Any

import jax

from hrt_jax.backbones.backbone import Backbone, Network
from hrt_jax.backbones.images import Preprocessing
from hrt_jax.errors import InputError
from hrt_jax.io.storage import sha256_of_arrays

Load = Callable[[int], tuple[Network, Any]]
"""(image size) -> the network, and its weights."""


def user_backbone(
    name: str, load: Load, preprocessing: Preprocessing, image_size: int
) -> Backbone:
    """Its features are stored under a hash of its weights and its source code."""
    network, weights = load(image_size)
    images = jax.ShapeDtypeStruct((2, image_size, image_size, 3), "float32")
    shapes = [
        x.shape for x in jax.tree.leaves(jax.eval_shape(network, weights, images))
    ]
    if not _are_patches_and_summary(shapes):
        raise InputError(
            f"For 2 images, the backbone {name} returns the shapes {shapes}. It must "
            "return a square grid of patches, (image, patch, channel), and a summary, "
            "(image, channel)."
        )
    source = _source_code(load) + _source_code(network)
    identity = {
        "weights_sha256": sha256_of_arrays(*jax.tree.leaves(weights)),
        "code_sha256": hashlib.sha256(source.encode()).hexdigest(),
    }
    sized = dataclasses.replace(preprocessing, size=image_size)
    return Backbone(name, network, weights, sized, identity)


def _are_patches_and_summary(shapes: list[tuple[int, ...]]) -> bool:
    match shapes:
        case [(2, patches, channels), (2, summary_channels)]:
            return channels == summary_channels and math.isqrt(patches) ** 2 == patches
    return False


def _source_code(function: Callable[..., Any]) -> str:
    if isinstance(function, functools.partial):
        return _source_code(function.func)
    try:
        return inspect.getsource(function)
    except (OSError, TypeError):  # As for a function typed at Python's prompt.
        return ""
