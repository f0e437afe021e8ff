"""ResNet-50 and DINOv2-S with random weights, which time as the trained ones do."""

import functools

import jax
import numpy as np

from hrt_jax.backbones import Backbone, dinov2, resnet
from hrt_jax.backbones.images import Preprocessing
from hrt_jax.compute.precision import has_fast_bfloat16

DINOV2_WIDTH, DINOV2_LAYERS, DINOV2_HEADS, DINOV2_PATCH = 384, 12, 6, 14


def random_backbone(name: str, size: int) -> Backbone:
    if name == "ResNet-50":
        network, weights = functools.partial(resnet.apply, last_stride=1), _resnet50()
        preprocessing = Preprocessing(size, "bilinear")
    else:
        network = functools.partial(dinov2.apply, num_heads=DINOV2_HEADS, epsilon=1e-6)
        weights, preprocessing = _dinov2(size), Preprocessing(size, "bicubic")
    precision = "bfloat16" if has_fast_bfloat16() else "float32"
    identity = {"weights_sha256": name}
    return Backbone(
        name, network, jax.device_put(weights), preprocessing, identity, precision
    )


def _layer(*shape: int) -> tuple[np.ndarray, np.ndarray]:
    """Weights that keep the activations' size, and a bias."""
    weight = np.random.default_rng(shape).standard_normal(shape, np.float32)
    return weight / float(np.prod(shape[:-1])) ** 0.5, np.zeros(shape[-1], np.float32)


def _resnet50() -> resnet.ResNet:
    def conv(size: int, old: int, new: int) -> resnet.Conv:
        return resnet.Conv(*_layer(size, size, old, new))

    def block(old: int, width: int) -> resnet.Block:
        new = 4 * width
        convs = [conv(1, old, width), conv(3, width, width), conv(1, width, new)]
        return resnet.Block(convs, None if old == new else conv(1, old, new))

    stages = [
        [block(old, width), *(block(4 * width, width) for _ in range(depth - 1))]
        for old, width, depth in [
            (64, 64, 3),
            (256, 128, 4),
            (512, 256, 6),
            (1024, 512, 3),
        ]
    ]
    return resnet.ResNet(conv(7, 3, 64), stages)


def _dinov2(size: int) -> dinov2.Dinov2:
    def dense(*shape: int) -> dinov2.Affine:
        return dinov2.Affine(*_layer(*shape))

    width, norm = DINOV2_WIDTH, dense(DINOV2_WIDTH)
    block = dinov2.Block(
        *(norm, dense(width, 3 * width), dense(width, width)),
        *(norm, dense(width, 4 * width), dense(4 * width, width)),
    )
    return dinov2.Dinov2(
        patch_embedding=dense(3 * DINOV2_PATCH**2, width),
        class_token=norm.weight,
        positions=dense((size // DINOV2_PATCH) ** 2 + 1, width).weight,
        blocks=[block] * DINOV2_LAYERS,
        final_norm=norm,
    )
