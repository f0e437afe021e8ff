"""How often an attribute's attention peaks on the body part that it names."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from hrt_jax.data.part_annotations import CUB_PARTS
from hrt_jax.features.parts import NEAR

PRESENT = 50.0  # A class has an attribute if this percentage of CUB's answers say so.
# CUB's annotated points, by the word for them in an attribute's name.
_POINTS = {
    **CUB_PARTS,
    "bill": (2,),
    "crown": (5,),
    "forehead": (6,),
    "eye": (7, 11),
    "nape": (10,),
    "throat": (15,),
}


class Pointing(NamedTuple):
    """Percentages of the pairs of an image and an attribute that count."""

    attention: float
    centre: float
    """For always pointing at the image's centre."""
    pairs: int


def named_points(attribute_names: Sequence[str]) -> Bool[np.ndarray, "attr point"]:
    """The body points that each attribute's name refers to. Size refers to none."""
    points = [point for points in CUB_PARTS.values() for point in points]
    words = (name.partition("::")[0].split("_") for name in attribute_names)
    return np.array(
        [
            np.isin(points, [x for word in own for x in _POINTS.get(word, ())])
            for own in words
        ]
    )


def pointing_game(
    peaks: Iterable[Float[np.ndarray, "attr 2"]],
    locations: Float[np.ndarray, "image point 2"],
    values: Float[np.ndarray, "image attr"],
    attribute_names: Sequence[str],
) -> Pointing:
    """Counts the attributes that an image's class has, where their part is visible.

    Places are (x, y) fractions of the whole image.
    """
    named = named_points(attribute_names)
    hits, pairs = np.zeros(2), 0
    for own_peaks, points, own in zip(peaks, locations, values, strict=True):
        targets = named & ~np.isnan(points[:, 0]) & (own >= PRESENT)[:, None]
        guesses = np.stack([own_peaks, np.full_like(own_peaks, 0.5)])
        distances = np.linalg.norm(guesses[:, :, None] - points, axis=-1)
        hits += (targets & (distances <= NEAR)).any(axis=-1).sum(axis=1)
        pairs += int(targets.any(axis=1).sum())
    attention, centre = (100 * hits / max(pairs, 1)).tolist()
    return Pointing(attention, centre, pairs)
