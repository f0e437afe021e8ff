"""Keeps what the figures need of each batch of scores.

All images' scores for all classes would take gigabytes, so they never exist at once.
"""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from hrt_jax.evaluation.metrics import Leaders, add_gamma, leaders_of
from hrt_jax.evaluation.probabilities import Calibration, confidences
from hrt_jax.evaluation.retrieval_map import RetrievalRanks

Scores = Float[np.ndarray, "image cls"]
_SAMPLE_SCORES = 1 << 22  # Enough to fit a temperature to.


class Tally:
    """Each image's best classes. Call `add` with each batch's scores, in order."""

    def __init__(
        self, labels: Int[np.ndarray, " image"], is_unseen: Bool[np.ndarray, " cls"]
    ):
        self.labels, self.is_unseen = labels, is_unseen
        self._leaders = [
            leaders_of(np.empty((0, len(is_unseen)), np.float32), is_unseen)
        ]
        self._count = 0

    def add(self, scores: Scores) -> None:
        self._keep(scores, np.arange(self._count, self._count + len(scores)))
        self._leaders.append(leaders_of(scores, self.is_unseen))
        self._count += len(scores)

    @property
    def leaders(self) -> Leaders:
        return Leaders(*map(np.concatenate, zip(*self._leaders, strict=True)))

    def _keep(self, scores: Scores, images: Int[np.ndarray, " batch"]) -> None:
        """Subclasses keep further figures of a batch here."""


class Sample(NamedTuple):
    scores: Scores
    labels: Int[np.ndarray, " image"]


class TrialTally(Tally):
    """A tally that also keeps a sample of full score rows, to fit temperatures to."""

    def __init__(
        self, labels: Int[np.ndarray, " image"], is_unseen: Bool[np.ndarray, " cls"]
    ):
        super().__init__(labels, is_unseen)
        order = np.random.default_rng(0).permutation(len(labels))
        self._is_kept = order < math.ceil(_SAMPLE_SCORES / len(is_unseen))
        self._kept = [np.empty((0, len(is_unseen)), np.float32)]

    @property
    def sampled(self) -> Int[np.ndarray, " kept"]:
        return np.flatnonzero(self._is_kept)

    @staticmethod
    def bytes_for(images: int, classes: int) -> int:
        return 4 * min(images * classes, _SAMPLE_SCORES)

    @property
    def sample(self) -> Sample:
        return Sample(np.concatenate(self._kept), self.labels[self._is_kept])

    def _keep(self, scores: Scores, images: Int[np.ndarray, " batch"]) -> None:
        self._kept.append(scores[self._is_kept[images]])


class FinalTally(Tally):
    """A tally that also keeps confidences, and each unseen class's best images."""

    def __init__(
        self,
        labels: Int[np.ndarray, " image"],
        is_unseen: Bool[np.ndarray, " cls"],
        calibration: Calibration,
        *,
        are_logits: bool,
    ):
        super().__init__(labels, is_unseen)
        self.calibration, self._are_logits = calibration, are_logits
        self.confidences = np.empty(len(labels))
        self.ranks = RetrievalRanks(labels, is_unseen)

    def _keep(self, scores: Scores, images: Int[np.ndarray, " batch"]) -> None:
        gamma, temperatures = self.calibration
        lifted = add_gamma(scores, gamma, self.is_unseen)
        self.confidences[images] = confidences(lifted, temperatures.all)
        ranking = across_images(scores, ~self.is_unseen, are_logits=self._are_logits)
        self.ranks.add(ranking, self.labels[images])


def across_images(
    scores: Scores, is_seen: Bool[np.ndarray, " cls"], *, are_logits: bool
) -> Scores:
    """Scores that can rank images. Logits are measured from the seen classes' mean."""
    if not are_logits:
        return scores
    return scores - scores.mean(axis=1, keepdims=True, where=is_seen)
