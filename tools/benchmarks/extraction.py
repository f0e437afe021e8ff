"""Features for one image, from JPEG files of CUB's size. Ours are stored as well."""

import functools
import itertools
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from benchmarks import random_backbones as sizes
from benchmarks.random_backbones import random_backbone
from benchmarks.timing import (
    PRODUCT_MULTIPLICATIONS,
    Row,
    Stopwatch,
    fastest,
    on_cpu,
    stopwatch,
    torch_device,
)
from hrt_jax.backbones.images import Preprocessing, load_pixels
from hrt_jax.compute.precision import has_fast_bfloat16
from hrt_jax.features.extraction import extract_features, images_at_once
from hrt_jax.features.image_files import identify

BACKBONES = ("ResNet-50", "DINOv2-S")
SHAPES = {"224px": (224, 8), "448px": (448, 2), "one": (224, 0)}  # Side and batches.


def rows() -> Iterator[Row]:
    return itertools.starmap(row, itertools.product(BACKBONES, SHAPES))


def row(name: str, shape: str) -> Row:
    size, batches = SHAPES[shape]
    case = name, size, batches * images_at_once(0) or 1
    rounds = (False, True) if has_fast_bfloat16() else (False,)
    return Row(
        f"extraction, {name}",
        shape,
        functools.partial(_jax, *case),
        [functools.partial(_torch, *case, x) for x in rounds],
        _multiplications(name, size) / PRODUCT_MULTIPLICATIONS,
        "auto",
    )


def _multiplications(name: str, size: int) -> float:
    """With the last stride at 1, and on a CPU with Winograd's saving."""
    if name == "ResNet-50":
        return (4.8e9 if on_cpu() else 6.2e9) * (size / 224) ** 2
    tokens, width = (size // sizes.DINOV2_PATCH) ** 2 + 1, sizes.DINOV2_WIDTH
    return sizes.DINOV2_LAYERS * tokens * width * (12 * width + 2 * tokens)


def photos(folder: Path, count: int) -> list[Path]:
    rng, paths = np.random.default_rng(0), [folder / f"{x}.jpg" for x in range(count)]
    for path in paths:
        coarse = Image.fromarray(rng.integers(256, size=(75, 100, 3), dtype=np.uint8))
        coarse.resize((500, 375)).save(path, quality=90)
    return paths


def _jax(name: str, size: int, count: int, folder: Path) -> Stopwatch:
    backbone, paths = random_backbone(name, size), photos(folder, count)
    options: Any = {"folder": folder / "x", "batch_size": min(images_at_once(0), count)}

    def extract() -> None:
        extract_features(identify(paths), backbone, **options)
        shutil.rmtree(options["folder"])

    return stopwatch(extract, per=count)


def _torch(name: str, size: int, count: int, rounds: bool, folder: Path) -> Stopwatch:
    """transformers' model, eager, in the faster of two memory layouts."""
    import torch

    device, batch_size = torch_device(), images_at_once(0)
    torch.backends.cudnn.allow_tf32 = rounds
    paths = photos(folder, min(count, 2 * batch_size) if on_cpu() else count)
    load = functools.partial(load_pixels, preprocessing=Preprocessing(size, "bilinear"))

    def timed(layout: torch.memory_format) -> Stopwatch:
        model = _torch_model(name, size).eval().to(device, memory_format=layout)

        @torch.inference_mode()
        @torch.autocast(device, torch.bfloat16, rounds)
        def extract() -> None:
            with ThreadPoolExecutor() as pool:
                images = pool.map(load, paths)
                while batch := list(itertools.islice(images, batch_size)):
                    pixels = torch.from_numpy(np.stack(batch)).to(device)
                    pixels = pixels.permute(0, 3, 1, 2) / 255
                    outputs = model(pixels.contiguous(memory_format=layout))
                    outputs.last_hidden_state.half().cpu()

        return stopwatch(extract, per=len(paths))

    return fastest([timed(torch.contiguous_format), timed(torch.channels_last)])


def _torch_model(name: str, size: int) -> Any:
    import torch
    import transformers

    if name != "ResNet-50":
        config = transformers.Dinov2Config(
            hidden_size=sizes.DINOV2_WIDTH,
            num_hidden_layers=sizes.DINOV2_LAYERS,
            num_attention_heads=sizes.DINOV2_HEADS,
            patch_size=sizes.DINOV2_PATCH,
            image_size=size,
        )
        return transformers.Dinov2Model(config)
    model = transformers.ResNetModel(transformers.ResNetConfig())
    for layer in model.encoder.stages[-1].modules():
        if isinstance(layer, torch.nn.Conv2d):
            layer.stride = (1, 1)
    return model
