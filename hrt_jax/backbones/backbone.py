"""One record for a backbone's network, weights and preprocessing, and its loaders."""

import dataclasses
import functools
import hashlib
import json
import re
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from hrt_jax.backbones import (
    dinov2,
    dinov2_weights,
    random_filters,
    resnet,
    resnet_weights,
)
from hrt_jax.backbones.images import Preprocessing
from hrt_jax.compute.precision import has_fast_bfloat16, matmul_precision
from hrt_jax.errors import InputError
from hrt_jax.io.pretrained import Pretrained
from hrt_jax.settings import Registry

Network = Callable[[Any, Array], tuple[Array, Array]]
_PRECISION_IN_RECIPE: dict[str, dict[str, Any]] = {
    "bfloat16": {"precision": "bfloat16"},
    "auto": {"bfloat16": True},
    "float32": {},
}


def precision_entries(precision: str) -> dict[str, Any]:
    """How a recipe records the precision of its products."""
    return _PRECISION_IN_RECIPE[precision]


def precision_of(recipe: Mapping[str, Any]) -> str:
    entries = _PRECISION_IN_RECIPE.items()
    return next(name for name, own in entries if own.items() <= recipe.items())


def usable_precision(allow_bfloat16: bool) -> str:
    return "bfloat16" if allow_bfloat16 and has_fast_bfloat16() else "float32"


@dataclasses.dataclass(frozen=True, eq=False)
class Backbone:
    name: str
    network: Network
    weights: Any
    preprocessing: Preprocessing
    identity: dict[str, Any]
    """What tells this network and its weights from any other."""
    precision: str = "float32"
    """Of its products: `float32`, `bfloat16`, or `auto` for features of release 0.3.0,
    which recorded only that bfloat16 was allowed."""

    @property
    def recipe(self) -> dict[str, Any]:
        """All that decides the features, as JSON holds it."""
        recipe = self.identity | dataclasses.asdict(self.preprocessing)
        if self.preprocessing.crop:  # The usual way goes without saying.
            del recipe["crop"]
        return json.loads(json.dumps(recipe | precision_entries(self.precision)))

    def with_precision_of(self, recipe: Mapping[str, Any]) -> "Backbone":
        """Computes as stored features were computed, whatever the hardware."""
        return dataclasses.replace(self, precision=precision_of(recipe))

    def __call__(
        self, pixels: UInt8[np.ndarray, "batch size size 3"], dtype: Any = jnp.float32
    ) -> tuple[Float[Array, "batch patch channel"], Float[Array, "batch channel"]]:
        """Returns each image's patches, row by row, and one vector for all of it."""
        with matmul_precision(self.precision):
            return _run(self.network, self.preprocessing, dtype, self.weights, pixels)


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _run(
    network: Network,
    preprocessing: Preprocessing,
    dtype: Any,
    weights: Any,
    pixels: Array,
) -> tuple[Array, Array]:
    mean, std = (
        jnp.array(values, jnp.float32, ndmin=4)
        for values in (preprocessing.mean, preprocessing.std)
    )
    patches, summary = network(weights, (pixels.astype(jnp.float32) / 255 - mean) / std)
    return patches.astype(dtype), summary.astype(dtype)


def load_backbone(
    name: str,
    *,
    image_size: int = 224,
    last_stride: int = 1,
    crop: bool = True,
    bfloat16: bool = False,
) -> Backbone:
    """Loads a ResNet or a DINOv2 by hub name or from a folder, or one of `BACKBONES`.

    `last_stride` is that of a ResNet's last stage: at 224 px, 1 gives 14x14 patches
    and 2 gives 7x7. Without `crop`, the whole image is squeezed into the square.
    `bfloat16` allows such products where the hardware gains by them.
    """
    backbone = _load(name, image_size, last_stride)
    return dataclasses.replace(
        backbone,
        preprocessing=dataclasses.replace(backbone.preprocessing, crop=crop),
        precision=usable_precision(bfloat16),
    )


def has_last_stride(name: str) -> bool:
    """Whether `last_stride` changes this backbone. It loads no weights."""
    return name not in BACKBONES and not _is_dinov2(_pretrained(name).config())


def _pretrained(name: str) -> Pretrained:
    return Pretrained(name, "backbone.name")


def _is_dinov2(config: Mapping[str, Any]) -> bool:
    return (
        config.get("model_type") == "dinov2"
        and config.get("hidden_act", "gelu") == "gelu"
        and not config.get("use_swiglu_ffn")
    )


def _load(name: str, image_size: int, last_stride: int) -> Backbone:
    if name in BACKBONES:
        return BACKBONES[name](image_size)
    config = _pretrained(name).config()
    try:
        if _is_dinov2(config):
            return _load_dinov2(name, config, image_size)
        return _load_resnet(name, config, image_size, last_stride)
    except KeyError as error:
        raise InputError(
            f"The backbone {name} lacks {error}. Use a standard ResNet or DINOv2."
        ) from error


def _load_random_filters(image_size: int) -> Backbone:
    filters = random_filters.draw_filters()
    return Backbone(
        "random-filters",
        random_filters.apply,
        filters,
        Preprocessing(image_size, "bilinear"),
        identity={"weights_sha256": hashlib.sha256(filters.tobytes()).hexdigest()},
    )


BACKBONES: Registry[Callable[[int], Backbone]] = Registry(
    {"random-filters": _load_random_filters}
)
"""Loaders by name, which take the image size. Other names are folders or hub models."""


def _load_resnet(
    name: str, config: Mapping[str, Any], image_size: int, last_stride: int
) -> Backbone:
    preprocessing = Preprocessing(image_size, "bilinear")
    # Variants keep the names of these tensors and compute something else.
    if re.fullmatch(r"resnet\d+|wide_resnet\d+_2", config.get("architecture", "")):
        naming = resnet_weights.TIMM
        trained = config.get("pretrained_cfg", {})
        scaling: Any = {x: tuple(trained[x]) for x in ("mean", "std") if x in trained}
        preprocessing = dataclasses.replace(preprocessing, **scaling)
    elif (
        config.get("model_type") == "resnet"
        and config.get("hidden_act", "relu") == "relu"
        and not config.get("downsample_in_first_stage")
        and not config.get("downsample_in_bottleneck")
    ):
        naming = resnet_weights.TRANSFORMERS
    else:
        kind = config.get("architecture") or config.get("model_type") or "unnamed model"
        raise InputError(
            f"The backbone {name} ({kind}, by its config.json) is not supported. "
            "Use a standard ResNet of timm or transformers, or a small, base or "
            "large DINOv2 without registers."
        )
    files = _pretrained(name)
    return Backbone(
        name,
        functools.partial(resnet.apply, last_stride=last_stride),
        resnet_weights.from_checkpoint(files.tensors(), naming),
        preprocessing,
        identity={"weights_sha256": files.weights_sha256(), "last_stride": last_stride},
    )


def _load_dinov2(name: str, config: Mapping[str, Any], image_size: int) -> Backbone:
    grid, remainder = divmod(image_size, config["patch_size"])
    if remainder:
        raise InputError(
            f"backbone.image_size is {image_size}, but {name} needs a multiple of "
            f"{config['patch_size']}, such as {(grid + 1) * config['patch_size']}."
        )
    options = {
        "num_heads": config["num_attention_heads"],
        "epsilon": config["layer_norm_eps"],
    }
    files = _pretrained(name)
    return Backbone(
        name,
        functools.partial(dinov2.apply, **options),
        dinov2_weights.from_checkpoint(
            files.tensors(), num_layers=config["num_hidden_layers"], grid=grid
        ),
        Preprocessing(image_size, "bicubic"),
        identity={"weights_sha256": files.weights_sha256(), **options},
    )
