"""Normalises class vectors before a model takes them."""

import numpy as np
from jaxtyping import Float
from ml_collections import ConfigDict


def normalize(
    vectors: Float[np.ndarray, "cls attr"],
    seen: Float[np.ndarray, "seen attr"],
    semantics: ConfigDict,
) -> Float[np.ndarray, "cls attr"]:
    """Applies `semantics.power` and `.normalize`, with the seen classes' statistics."""
    vectors, seen = (np.sign(x) * np.abs(x) ** semantics.power for x in (vectors, seen))
    kind, centred = semantics.normalize, vectors - seen.mean(axis=0)
    if kind == "centre":
        return centred / (seen.var(axis=0).sum() ** 0.5 or 1)
    if kind == "unit":
        return centred / np.maximum(np.linalg.norm(centred, axis=1)[:, None], 1e-12)
    if kind == "range":
        # One scale for all entries: their relative sizes carry information.
        return ((vectors - seen.min()) / (np.ptp(seen) or 1)).clip(0, 1)
    return vectors
