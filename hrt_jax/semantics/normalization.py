"""The last step from a class's vector to what a model takes."""

import numpy as np
from jaxtyping import Float


def normalize(
    vectors: Float[np.ndarray, "cls attr"],
    seen: Float[np.ndarray, "seen attr"],
    kind: str,
) -> Float[np.ndarray, "cls attr"]:
    """Applies `semantics.normalize`, with the seen classes' statistics."""
    if kind == "centre":
        return (vectors - seen.mean(axis=0)) / (seen.var(axis=0).sum() ** 0.5 or 1)
    if kind == "range":
        # One scale for all entries: their relative sizes carry information.
        return ((vectors - seen.min()) / (np.ptp(seen) or 1)).clip(0, 1)
    return vectors
