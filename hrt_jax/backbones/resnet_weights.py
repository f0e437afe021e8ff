"""ResNet weights from a checkpoint in timm's or transformers' naming."""

import itertools
from collections.abc import Mapping
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from hrt_jax.backbones.resnet import Block, Conv, ResNet

BATCH_NORM_EPSILON = 1e-5


class Naming(NamedTuple):
    """Name templates, each of a convolution and of the batch norm after it."""

    stem: tuple[str, str]
    conv: tuple[str, str]
    shortcut: tuple[str, str]
    first_index: int  # Of stages and of convolutions; blocks count from 0.


TIMM = Naming(
    stem=("conv1", "bn1"),
    conv=("layer{stage}.{block}.conv{conv}", "layer{stage}.{block}.bn{conv}"),
    shortcut=("layer{stage}.{block}.downsample.0", "layer{stage}.{block}.downsample.1"),
    first_index=1,
)
_BLOCK = "encoder.stages.{stage}.layers.{block}"
TRANSFORMERS = Naming(
    stem=("embedder.embedder.convolution", "embedder.embedder.normalization"),
    conv=(_BLOCK + ".layer.{conv}.convolution", _BLOCK + ".layer.{conv}.normalization"),
    shortcut=(_BLOCK + ".shortcut.convolution", _BLOCK + ".shortcut.normalization"),
    first_index=0,
)


def from_checkpoint(tensors: Mapping[str, np.ndarray], naming: Naming) -> ResNet:
    """Builds a ResNet, inferring its depth and widths from the tensors."""
    tensors = {name.removeprefix("resnet."): value for name, value in tensors.items()}

    def present(templates: tuple[str, str], **place: int) -> bool:
        return f"{templates[0].format(**place)}.weight" in tensors

    def read(templates: tuple[str, str], **place: int) -> Conv:
        conv, norm = (template.format(**place) for template in templates)
        variance = tensors[f"{norm}.running_var"] + BATCH_NORM_EPSILON
        scale = tensors[f"{norm}.weight"] / np.sqrt(variance)
        kernel = tensors[f"{conv}.weight"].transpose(2, 3, 1, 0) * scale
        bias = tensors[f"{norm}.bias"] - tensors[f"{norm}.running_mean"] * scale
        return Conv(jnp.asarray(kernel), jnp.asarray(bias))

    def read_block(**place: int) -> Block:
        indices = range(naming.first_index, naming.first_index + 3)
        if not present(naming.conv, conv=indices[-1], **place):
            indices = indices[:-1]
        has_shortcut = present(naming.shortcut, **place)
        return Block(
            convs=[read(naming.conv, conv=index, **place) for index in indices],
            shortcut=read(naming.shortcut, **place) if has_shortcut else None,
        )

    def read_stage(stage: int) -> list[Block]:
        later_blocks = itertools.takewhile(
            lambda block: present(
                naming.conv, stage=stage, block=block, conv=naming.first_index
            ),
            itertools.count(1),
        )
        return [read_block(stage=stage, block=block) for block in (0, *later_blocks)]

    stages = [read_stage(naming.first_index + stage) for stage in range(4)]
    return ResNet(read(naming.stem), stages)
