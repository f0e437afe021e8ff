"""The zero-shot metrics of Xian et al.: accuracies averaged per class, in percent."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

TITLES = {
    "zsl_top1": "Zero-shot top-1 (T1)",
    "gzsl_unseen": "Generalised, unseen (U)",
    "gzsl_seen": "Generalised, seen (S)",
    "gzsl_h": "Harmonic mean (H)",
    "ausuc": "Area under the U-S curve",
    "calibration_error": "Calibration error",
    "retrieval_map_50": "Retrieval mAP at 50%",
    "retrieval_map_100": "Retrieval mAP at 100%",
    "locator_accuracy": "Parts found by the locator",
    "gamma": "Gamma, unseen over seen",
    "train_images_per_second": "Training images a second",
}
"""Of the figures in results.json that are shown."""
RANKINGS = ("zsl_top1", "gzsl_h", "ausuc")
"""Those by which a sweep can rank its runs."""


class Metrics(NamedTuple):
    """T1, U, S and H. A figure is None where there are no images for it."""

    zsl_top1: float | None
    """Images of unseen classes, among the unseen classes."""
    gzsl_unseen: float | None
    """The same images, among all classes."""
    gzsl_seen: float | None
    gzsl_h: float | None


def add_gamma(scores: Any, gamma: float, is_unseen: Bool[np.ndarray, " cls"]) -> Any:
    """Raises the unseen classes' scores, since a model favours those that it saw."""
    return scores + (gamma * is_unseen).astype(scores.dtype)


class Leaders(NamedTuple):
    """Each image's best seen and best unseen class: all that any gamma can predict."""

    classes: Int[np.ndarray, "image 2"]
    scores: Float[np.ndarray, "image 2"]

    def prediction(self, gamma: float) -> Int[np.ndarray, " image"]:
        """`gamma` is added to the unseen class's score. The first class wins a tie."""
        seen, unseen = self.classes[:, 0], self.classes[:, 1]
        seen_score, lifted = add_gamma(self.scores, gamma, np.array([False, True])).T
        wins = (lifted > seen_score) | ((lifted == seen_score) & (unseen < seen))
        return np.where(wins, unseen, seen)


def leaders_of(
    scores: Float[np.ndarray, "image cls"], is_unseen: Bool[np.ndarray, " cls"]
) -> Leaders:
    sides = np.where(np.array([~is_unseen, is_unseen]), scores[:, None], -np.inf)
    return Leaders(sides.argmax(axis=2), sides.max(axis=2))


def per_class_accuracy(
    predictions: Int[np.ndarray, " image"], labels: Int[np.ndarray, " image"]
) -> float | None:
    if not len(labels):
        return None
    counts, hits = np.bincount(labels), np.bincount(labels, predictions == labels)
    return float(100 * np.mean(hits[counts > 0] / counts[counts > 0]))


def zero_shot_metrics(
    leaders: Leaders,
    labels: Int[np.ndarray, " image"],
    is_unseen: Bool[np.ndarray, " cls"],
    gamma: float,
) -> Metrics:
    """`gamma` is added to the unseen classes' scores."""
    among_unseen, among_all = leaders.classes[:, 1], leaders.prediction(gamma)
    new = is_unseen[labels]
    top1 = per_class_accuracy(among_unseen[new], labels[new])
    unseen = per_class_accuracy(among_all[new], labels[new])
    seen = per_class_accuracy(among_all[~new], labels[~new])
    if unseen is None or seen is None:
        return Metrics(top1, unseen, seen, None)
    return Metrics(top1, unseen, seen, 2 * unseen * seen / (unseen + seen or 1))
