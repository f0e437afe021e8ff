"""Features for one image, from JPEG files of CUB's size. Ours are stored as well."""

import functools
import itertools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np
from PIL import Image

from benchmarks.timing import PRODUCT_MULTIPLICATIONS, Row, median_seconds
from hrt_jax.backbones import load_backbone
from hrt_jax.backbones.images import Preprocessing, load_pixels
from hrt_jax.features.extraction import extract_features
from hrt_jax.features.image_files import identify

BACKBONES = {"ResNet-50": "microsoft/resnet-50", "DINOv2-S": "facebook/dinov2-small"}
SHAPES = {"224px": (224, 64), "448px": (448, 16), "one": (224, 1)}  # Side and count.
BATCH = 8


def rows() -> Iterator[Row]:
    for (title, name), shape in itertools.product(BACKBONES.items(), SHAPES):
        case = name, *SHAPES[shape]
        yield Row(
            f"extraction, {title}",
            shape,
            functools.partial(_jax, *case),
            [functools.partial(_torch, *case)],
            _multiplications(*case[:2]) / PRODUCT_MULTIPLICATIONS,
            "auto",
        )


def _multiplications(name: str, size: int) -> float:
    """With the last stride at 1 and Winograd's saving; for 12 layers of width 384."""
    if "resnet" in name:
        return 4.8e9 * (size / 224) ** 2
    tokens = (size // 14) ** 2 + 1
    return 12 * tokens * 384 * (12 * 384 + 2 * tokens)


def _photos(folder: Path, count: int) -> list[Path]:
    rng, paths = np.random.default_rng(0), [folder / f"{x}.jpg" for x in range(count)]
    for path in paths:
        coarse = Image.fromarray(rng.integers(256, size=(75, 100, 3), dtype=np.uint8))
        coarse.resize((500, 375)).save(path, quality=90)
    return paths


def _jax(name: str, size: int, count: int, folder: Path) -> float:
    backbone = load_backbone(name, image_size=size, bfloat16=True)
    paths, stores = _photos(folder, count), (folder / str(x) for x in itertools.count())

    def extract() -> None:
        options = {"folder": next(stores), "batch_size": min(BATCH, count)}
        extract_features(identify(paths), backbone, **options)

    return median_seconds(extract) / count


def _torch(name: str, size: int, count: int, folder: Path) -> float:
    """In float32, and in the faster of two memory layouts."""
    import torch
    import transformers

    device = "cuda" if jax.default_backend() == "gpu" else "cpu"
    model = transformers.AutoModel.from_pretrained(name).eval().to(device)
    if "resnet" in name:
        for layer in model.encoder.stages[-1].modules():
            if isinstance(layer, torch.nn.Conv2d):
                layer.stride = (1, 1)
    paths = _photos(folder, min(count, 2 * BATCH))
    load = functools.partial(load_pixels, preprocessing=Preprocessing(size, "bilinear"))

    @torch.inference_mode()
    def extract(layout: torch.memory_format) -> None:
        with ThreadPoolExecutor() as pool:
            images = pool.map(load, paths)
            while batch := list(itertools.islice(images, BATCH)):
                pixels = (
                    torch.from_numpy(np.stack(batch)).to(device).permute(0, 3, 1, 2)
                )
                pixels = (pixels / 255).contiguous(memory_format=layout)
                model(pixels).last_hidden_state.half().cpu()

    seconds = []
    for layout in (torch.contiguous_format, torch.channels_last):
        model.to(memory_format=layout)
        seconds.append(median_seconds(functools.partial(extract, layout), budget=0))
    return min(seconds) / len(paths)
