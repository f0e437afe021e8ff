"""The zero-shot metrics of Xian et al.: accuracies averaged per class, in percent."""

from typing import NamedTuple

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
    """A figure is None where there are no such images."""

    zsl_top1: float | None
    """Images of unseen classes, among the unseen classes."""
    gzsl_unseen: float | None
    """The same images, among all classes."""
    gzsl_seen: float | None
    gzsl_h: float | None


def calibrated_prediction(
    scores: Float[np.ndarray, "image cls"], gamma: Float[np.ndarray, " cls"]
) -> Int[np.ndarray, " image"]:
    return (scores + gamma.astype(scores.dtype)).argmax(axis=1)


def per_class_accuracy(
    predictions: Int[np.ndarray, " image"], labels: Int[np.ndarray, " image"]
) -> float | None:
    if not len(labels):
        return None
    counts, hits = np.bincount(labels), np.bincount(labels, predictions == labels)
    return float(100 * np.mean(hits[counts > 0] / counts[counts > 0]))


def zero_shot_metrics(
    scores: Float[np.ndarray, "image cls"],
    labels: Int[np.ndarray, " image"],
    is_unseen: Bool[np.ndarray, " cls"],
    gamma: float,
) -> Metrics:
    """`gamma` is added to the unseen classes' scores."""
    among_unseen = calibrated_prediction(scores, np.where(is_unseen, 0, -np.inf))
    among_all = calibrated_prediction(scores, gamma * is_unseen)
    new = is_unseen[labels]
    top1 = per_class_accuracy(among_unseen[new], labels[new])
    unseen = per_class_accuracy(among_all[new], labels[new])
    seen = per_class_accuracy(among_all[~new], labels[~new])
    if unseen is None or seen is None:
        return Metrics(top1, unseen, seen, None)
    return Metrics(top1, unseen, seen, 2 * unseen * seen / (unseen + seen or 1))


def retrieval_map(
    scores: Float[np.ndarray, "image cls"],
    labels: Int[np.ndarray, " image"],
    is_unseen: Bool[np.ndarray, " cls"],
    share: float,
) -> float | None:
    """S2GA's mAP: each unseen class retrieves `share` times as many images as it has.

    The result is the mean over classes of the percentage that are its own. Images of
    unseen classes alone are ranked.
    """
    ranked = np.flatnonzero(is_unseen[labels])
    precisions = []
    for label, count in zip(
        *np.unique(labels[ranked], return_counts=True), strict=True
    ):
        own, wanted = scores[ranked, label], max(int(share * count), 1)
        # Images that tie for the last place share it, whatever their order.
        last = np.partition(own, -wanted)[-wanted]
        is_right, above = labels[ranked] == label, own > last
        hits = is_right[above].sum() + is_right[own == last].mean() * (
            wanted - above.sum()
        )
        precisions.append(hits / wanted)
    return float(100 * np.mean(precisions)) if precisions else None
