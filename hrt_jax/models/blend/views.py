"""An image's summary as the vectors that the blend compares with classes.

The functions take NumPy's arrays, for fitting, as well as JAX's.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy
from jaxtyping import Float, Int

from hrt_jax.models.layers import unit
from hrt_jax.models.records import Params
from hrt_jax.models.whitening import class_spread

SHRINKAGE = 1.5
BACKBONE_SHARE = 0.5  # The length of its vector, beside the image-text model's 1.
_CHUNK = 2048


class Views(NamedTuple):
    whitened: Any
    """Both networks' vectors together, whitened and then of unit length."""
    joint: Any
    """The image-text model's unit vector."""


class Photos(NamedTuple):
    """All that is kept of each class's photos. Zero for a class without any."""

    whitened: Float[np.ndarray, "cls channel"]
    joint: Float[np.ndarray, "cls joint"]
    counts: Int[np.ndarray, " cls"]


def views_of(whitening: Params, summaries: Any) -> Views:
    """The rows of `whitening` say where a summary passes to the image-text model."""
    split = len(whitening["backbone"])
    own, joint = unit(summaries[:, :split]), unit(summaries[:, split:])
    whitened = own @ whitening["backbone"] + joint @ whitening["image_text"]
    return Views(unit(whitened), joint)


def fit_views(
    summaries: Float[np.ndarray, "image width"],
    labels: Int[np.ndarray, " image"],
    *,
    num_classes: int,
    joint_width: int,
) -> tuple[Params, Photos]:
    """The whitening by the spread within classes, and each class's mean views."""
    width = summaries.shape[1]
    split = width - joint_width

    def read(images: Any) -> np.ndarray:
        own, joint = np.split(summaries[images].astype(np.float32), [split], axis=1)
        return np.hstack([BACKBONE_SHARE * unit(own), unit(joint)])

    matrix = np.empty((width, 0), np.float32)
    if len(labels):
        within = class_spread(read, labels, width).within
        # Few photos would whiten away just their own differences.
        shrinkage = max(SHRINKAGE, 0.6 * width / len(labels))
        within += shrinkage * max(np.trace(within), 1e-6) / width * np.eye(width)
        # Any root will do, and this one takes a tenth of the symmetric one's time.
        matrix = scipy.linalg.lapack.dtrtri(scipy.linalg.cholesky(within))[0]
    own, joint = np.split(matrix.astype(np.float32), [split])
    whitening = {"backbone": BACKBONE_SHARE * own, "image_text": joint}

    counts = np.bincount(labels, minlength=num_classes)
    means = [np.zeros((num_classes, x), np.float32) for x in joint.shape[::-1]]
    for start in range(0, len(labels), _CHUNK):
        some = slice(start, start + _CHUNK)
        views = views_of(whitening, summaries[some].astype(np.float32))
        for mean, view in zip(means, views, strict=True):
            np.add.at(
                mean, labels[some], view / counts[labels[some], None].astype("f4")
            )
    return whitening, Photos(means[0], means[1], counts)
