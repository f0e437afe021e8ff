"""One record for a backbone's network, weights and preprocessing, and its loaders."""

import contextlib
import dataclasses
import functools
import hashlib
import json
import re
from collections.abc import Callable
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
from hrt_jax.compute.precision import using
from hrt_jax.errors import InputError
from hrt_jax.pretrained import Checkpoint, Pretrained

Network = Callable[[Any, Array], tuple[Array, Array]]


@dataclasses.dataclass(frozen=True, eq=False)
class Backbone:
    name: str
    network: Network
    weights: Any
    preprocessing: Preprocessing
    identity: dict[str, Any]
    """What tells this network and its weights from any other."""
    bfloat16: bool = False
    """Whether a device that gains by it multiplies in bfloat16."""

    @property
    def recipe(self) -> dict[str, Any]:
        """All that decides the features, as JSON holds it."""
        recipe = self.identity | dataclasses.asdict(self.preprocessing)
        if self.preprocessing.crop:  # The usual way goes without saying.
            del recipe["crop"]
        if self.bfloat16:
            recipe["bfloat16"] = True
        return json.loads(json.dumps(recipe))

    def __call__(
        self, pixels: UInt8[np.ndarray, "batch size size 3"]
    ) -> tuple[Float[Array, "batch patch channel"], Float[Array, "batch channel"]]:
        """Returns each image's patches, row by row, and one vector for all of it."""
        with using("auto") if self.bfloat16 else contextlib.nullcontext():
            return _run(self.network, self.preprocessing, self.weights, pixels)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _run(
    network: Network, preprocessing: Preprocessing, weights: Any, pixels: Array
) -> tuple[Array, Array]:
    mean, std = (
        jnp.array(values, jnp.float32, ndmin=4)
        for values in (preprocessing.mean, preprocessing.std)
    )
    return network(weights, (pixels.astype(jnp.float32) / 255 - mean) / std)


def load_backbone(
    name: str,
    *,
    image_size: int = 224,
    last_stride: int = 1,
    crop: bool = True,
    bfloat16: bool = False,
) -> Backbone:
    """Loads a ResNet or a DINOv2 by hub name or from a folder, or `random-filters`.

    `last_stride` is that of a ResNet's last stage: at 224 px, 1 gives 14x14 patches
    and 2 gives 7x7. Without `crop`, the whole image is squeezed into the square.
    """
    backbone = _load(name, image_size, last_stride)
    preprocessing = dataclasses.replace(backbone.preprocessing, crop=crop)
    return dataclasses.replace(backbone, preprocessing=preprocessing, bfloat16=bfloat16)


def _load(name: str, image_size: int, last_stride: int) -> Backbone:
    if name == "random-filters":
        return _load_random_filters(name, image_size)
    checkpoint = Pretrained(name, "backbone.name").checkpoint()
    try:
        if checkpoint.config.get("model_type") == "dinov2":
            return _load_dinov2(name, checkpoint, image_size)
        return _load_resnet(name, checkpoint, image_size, last_stride)
    except KeyError as error:
        raise InputError(
            f"The backbone {name} lacks {error}. Use a standard ResNet or DINOv2."
        ) from error


def _load_random_filters(name: str, image_size: int) -> Backbone:
    filters = random_filters.draw_filters()
    return Backbone(
        name,
        random_filters.apply,
        filters,
        Preprocessing(image_size, "bilinear"),
        identity={"weights_sha256": hashlib.sha256(filters.tobytes()).hexdigest()},
    )


def _load_resnet(
    name: str, checkpoint: Checkpoint, image_size: int, last_stride: int
) -> Backbone:
    config = checkpoint.config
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
            "Use a standard ResNet of timm or transformers, or a DINOv2."
        )
    return Backbone(
        name,
        functools.partial(resnet.apply, last_stride=last_stride),
        resnet_weights.from_checkpoint(checkpoint.tensors, naming),
        preprocessing,
        identity={"weights_sha256": checkpoint.sha256, "last_stride": last_stride},
    )


def _load_dinov2(name: str, checkpoint: Checkpoint, image_size: int) -> Backbone:
    config = checkpoint.config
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
    return Backbone(
        name,
        functools.partial(dinov2.apply, **options),
        dinov2_weights.from_checkpoint(
            checkpoint.tensors, num_layers=config["num_hidden_layers"], grid=grid
        ),
        Preprocessing(image_size, "bicubic"),
        identity={"weights_sha256": checkpoint.sha256, **options},
    )
