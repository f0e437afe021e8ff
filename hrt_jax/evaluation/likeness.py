"""How like a class's training photos an image is."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from hrt_jax.evaluation.strangers import Cues
from hrt_jax.models.layers import unit

Means = Float[np.ndarray, "own channel"]
Counts = Int[np.ndarray, " own"]


class MeanPhotos(NamedTuple):
    directions: Means
    counts: Counts

    @classmethod
    def of(cls, means: Means, counts: Counts) -> "MeanPhotos":
        """From means of unit vectors. Chance lengthens one of few, which is undone."""
        squares = (means**2).sum(axis=1)
        within = counts @ (1 - squares) / max(np.sum(counts - (counts > 0)), 1)
        squares = np.maximum(squares - within / np.maximum(counts, 1), squares / 4)
        return cls((means / np.sqrt(squares + 1e-20)[:, None]).astype("f4"), counts)

    @classmethod
    def of_summaries(
        cls,
        summaries: Float[np.ndarray, "photo channel"],
        labels: Int[np.ndarray, " photo"],
        num_classes: int,
    ) -> "MeanPhotos":
        counts = np.bincount(labels, minlength=num_classes)
        sums = np.zeros((num_classes, summaries.shape[1]), np.float32)
        np.add.at(sums, labels, unit(summaries.astype(np.float32)))
        return cls.of(sums / np.maximum(counts, 1)[:, None], counts)

    def cues(
        self, scores: Any, vectors: Any, known_as: np.ndarray, *, reads_text: bool
    ) -> Cues:
        """For images' unit `vectors`, and classes that are `known_as` own ones, or -1.

        A model that reads text can know classes that are unlike all its photos.
        """
        numpy, has_photos = scores.__array_namespace__(), self.counts > 0
        cosines = numpy.where(has_photos[None], vectors @ self.directions.T, -1)
        likeness = numpy.where(known_as[None] >= 0, cosines[:, known_as.clip(0)], -1)
        return Cues(scores, likeness, cosines.max(axis=1) * (not reads_text))
