"""Where the birds' parts are, by CUB's and NABirds' annotations."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from PIL import ExifTags, Image

from hrt_jax.data.benchmarks.listings import read_pairs
from hrt_jax.io.storage import reading

# S2GA's regions, and the ids of the annotated points in each.
CUB_PARTS = {
    "head": (2, 5, 6, 7, 10, 11, 15),
    "back": (1,),
    "belly": (3,),
    "breast": (4,),
    "leg": (8, 12),
    "wing": (9, 13),
    "tail": (14,),
}
NABIRDS_PARTS = {
    "head": (0, 1, 2, 3, 4),
    "back": (7,),
    "belly": (5,),
    "breast": (6,),
    "wing": (9, 10),
    "tail": (8,),
}
_FIX = "Unpack the data set again, or pass --config.features.regions=grid."


class PartAnnotations(NamedTuple):
    folder: Path
    parts: Mapping[str, tuple[int, ...]]

    @property
    def membership(self) -> Bool[np.ndarray, "part point"]:
        counts = [len(points) for points in self.parts.values()]
        return np.eye(len(counts), dtype=bool).repeat(counts, axis=1)

    def locations(self, images: Sequence[Path]) -> Float[np.ndarray, "image point 2"]:
        """(x, y) as fractions of the upright image. NaN where a point is hidden."""
        names = read_pairs(self.folder / "images.txt", _FIX)
        row_of = {
            self.folder / "images" / x: row for row, x in enumerate(names.values())
        }
        id_rows = {image_id: row for row, image_id in enumerate(names)}
        points = [str(point) for points in self.parts.values() for point in points]
        column_of = {point: column for column, point in enumerate(points)}
        pixels = np.full((len(names), len(points), 2), np.nan)
        is_listed = np.zeros(pixels.shape[:2], bool)
        with reading(path := self.folder / "parts/part_locs.txt", _FIX):
            lines = map(str.split, path.read_text("utf-8-sig").splitlines())
            for image_id, point, x, y, visible in filter(None, lines):
                place = id_rows[image_id], column_of[point]
                is_listed[place] = True
                if float(visible):
                    pixels[place] = float(x), float(y)
            if not is_listed.all():
                raise ValueError(f"{np.sum(~is_listed):,} points are missing")
        return np.array([_fractions(x, pixels[row_of[x]]) for x in images])


def part_names(data_name: str) -> list[str]:
    return list({"cub": CUB_PARTS, "nabirds": NABIRDS_PARTS}[data_name])


def _fractions(path: Path, pixels: np.ndarray) -> np.ndarray:
    with reading(path, "Replace the image."), Image.open(path) as image:
        x, y = (pixels / image.size).clip(0, 1).T
        orientation = image.getexif().get(ExifTags.Base.Orientation)
    # The backbone sees the image as its EXIF tag turns it.
    x, y = (y, x) if orientation in (5, 6, 7, 8) else (x, y)
    x = 1 - x if orientation in (2, 3, 6, 7) else x
    y = 1 - y if orientation in (3, 4, 7, 8) else y
    return np.stack([x, y], axis=1)
