"""From an image file to the square of pixels that a backbone sees."""

import dataclasses
from pathlib import Path

import numpy as np
from jaxtyping import UInt8
from PIL import Image, ImageOps

from hrt_jax.errors import InputError
from hrt_jax.storage import reading

SUFFIXES = (".jpg", ".jpeg", ".png", ".webp")


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """The shorter side goes to `size`, and a square is cropped."""

    size: int
    interpolation: str
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)


def find_images(folder: Path) -> tuple[Path, ...]:
    """The image files below `folder`, in order, without hidden ones."""
    images = tuple(
        path
        for path in sorted(folder.absolute().rglob("[!.]*"))
        if path.suffix.lower() in SUFFIXES and path.is_file()
    )
    if not images:
        raise InputError(
            f"There is no image ({', '.join(SUFFIXES)}) below {folder}. Check the path."
        )
    return images


def load_pixels(
    path: Path, preprocessing: Preprocessing, *, augment_seed: int | None = None
) -> UInt8[np.ndarray, "size size 3"]:
    """The centre crop or, given a seed, a random crop in mirror image."""
    with reading(path, "Replace the image."), Image.open(path) as file:
        image = ImageOps.exif_transpose(file)
        if image.mode.startswith("I;16"):  # Pillow would clip it to white.
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        image = image.convert("RGB")
    size = preprocessing.size
    # Sides and offsets are rounded as in torchvision, which the papers' authors used.
    width, height = (size * side // min(image.size) for side in image.size)
    resampling = Image.Resampling[preprocessing.interpolation.upper()]
    pixels = np.asarray(image.resize((width, height), resampling))
    spare = np.array([height - size, width - size])
    if augment_seed is None:
        top, left = np.round(spare / 2).astype(int)
    else:
        top, left = np.random.default_rng(augment_seed).integers(spare + 1)
        pixels = pixels[:, ::-1]
    return pixels[top : top + size, left : left + size]
