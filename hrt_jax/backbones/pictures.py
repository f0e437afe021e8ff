"""Images as a program gives them: files, Pillow's images, or arrays of pixels."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

Picture = Any
"""A `Path`, a `PIL.Image.Image`, or an array as (height, width[, channel])."""


def is_in_memory(picture: Picture) -> bool:
    return isinstance(picture, Image.Image) or hasattr(picture, "__array__")


def title_of(picture: Picture, number: int) -> str:
    """A file's path, or else the image's place among the others, counted from 1."""
    return str(picture) if isinstance(picture, Path) else f"image {number}"


def image_of_array(array: Any) -> Image.Image:
    """Grey, RGB or RGBA: whole numbers up to 255, or fractions up to 1."""
    pixels = np.asarray(array)
    if pixels.shape[2:] == (1,):
        pixels = pixels[..., 0]
    if pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,), (4,)) or not pixels.size:
        raise ValueError(
            f"its shape is {pixels.shape}, and an image's is (height, width) or "
            "(height, width, channel), with 3 or 4 channels"
        )
    if pixels.dtype in (np.uint8, np.uint16, bool):
        return Image.fromarray(pixels)
    low, high = pixels.min(), pixels.max()
    if low >= 0 and high <= 1 and pixels.dtype.kind not in "iu":
        pixels = (pixels.astype(np.float32) * 255).round()
    elif not (low >= 0 and high <= 255 and (pixels == pixels.round()).all()):
        raise ValueError(
            f"its values run from {low:g} to {high:g}. Give whole numbers up to 255 or "
            "fractions up to 1, and do not normalise them"
        )
    return Image.fromarray(pixels.astype(np.uint8))
