"""S2GA's retrieval mAP, from scores that arrive a batch at a time."""

import numpy as np
from jaxtyping import Bool, Float, Int

_SPARE = 1 << 18  # Candidates that may wait before they are pruned.


class RetrievalRanks:
    """For each unseen class, as many of its best-scored images as it has of its own.

    Images of unseen classes alone are ranked. Those that tie are kept as one entry.
    """

    def __init__(
        self, labels: Int[np.ndarray, " image"], is_unseen: Bool[np.ndarray, " cls"]
    ):
        self._sizes = np.bincount(labels, minlength=len(is_unseen)) * is_unseen
        self._lowest_kept = np.where(self._sizes, -np.inf, np.inf)
        # Rows of (class, score, images with that score, those that are its own).
        self._entries, self._waiting = [np.empty((0, 4))], 0

    def add(
        self, scores: Float[np.ndarray, "batch cls"], labels: Int[np.ndarray, " batch"]
    ) -> None:
        is_ranked = self._sizes[labels] > 0
        images, classes = np.nonzero((scores >= self._lowest_kept) & is_ranked[:, None])
        counts, is_own = np.ones(len(images)), labels[images] == classes
        self._entries.append(np.c_[classes, scores[images, classes], counts, is_own])
        self._waiting += len(images)
        if self._waiting > max(_SPARE, len(self._entries[0])):
            self._prune()

    def mean_precision(self, share: float) -> float | None:
        """Each class retrieves `share` times as many images as it has, up to as many.

        Returns the mean over classes of the percentage that are its own.
        """
        if not self._sizes.any():
            return None
        above = self._prune()
        classes, _, counts, own = self._entries[0].T
        wanted = np.maximum((share * self._sizes[classes.astype(int)]).astype(int), 1)
        # Images that tie for the last place share it, whatever their order.
        hits = own / counts * (wanted - above).clip(0, counts)
        return float(100 * (hits / wanted).sum() / np.count_nonzero(self._sizes))

    def _prune(self) -> np.ndarray:
        """Returns how many images stand above each entry that is left."""
        rows = np.concatenate(self._entries)
        rows = rows[np.lexsort((-rows[:, 1], rows[:, 0]))]
        starts = np.flatnonzero(
            np.diff(rows[:, :2], axis=0, prepend=np.nan).any(axis=1)
        )
        rows = np.c_[rows[starts, :2], np.add.reduceat(rows[:, 2:], starts)]
        classes, counts = rows[:, 0].astype(int), rows[:, 2]
        before = counts.cumsum() - counts
        above = before - before[np.searchsorted(classes, classes)]
        is_kept = above < self._sizes[classes]
        is_last = is_kept & (above + counts >= self._sizes[classes])
        self._lowest_kept[classes[is_last]] = rows[is_last, 1]
        self._entries, self._waiting = [rows[is_kept]], 0
        return above[is_kept]
