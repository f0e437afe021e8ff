"""A fitted closed form takes further photos, as further observations of its process."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int
from ml_collections import ConfigDict

from hrt_jax.models.closed_form.prototypes import image_vectors, kernel
from hrt_jax.models.records import STATISTICS, Params

PHOTO_NOISE = 0.6  # Of one photo around its class's mean, over the kernel's variance.


def with_photos(
    settings: ConfigDict,
    params: Params,
    summaries: Float[np.ndarray, "photo channel"],
    labels: Int[np.ndarray, " photo"],
    class_vectors: Float[np.ndarray, "cls attr"],
) -> Params:
    """Extends the Cholesky factor by a block, so the earlier photos are not needed."""
    fitted = {x: np.asarray(y, np.float64) for x, y in params[STATISTICS].items()}
    classes, members, counts = np.unique(
        labels, return_inverse=True, return_counts=True
    )
    means = np.zeros((len(classes), fitted["targets"].shape[1]))
    np.add.at(means, members, image_vectors(fitted, summaries) / counts[members, None])
    vectors = class_vectors[classes] * fitted["relevance"]

    def likeness(others: np.ndarray) -> np.ndarray:
        pair = jnp.asarray(vectors), jnp.asarray(others)
        return np.asarray(kernel(*pair, settings.gaussian), np.float64)

    prior, weights = likeness(vectors), likeness(fitted["support"]) @ fitted["root"].T
    noise = settings.ridge + PHOTO_NOISE * prior.diagonal().mean() / counts
    root = np.linalg.inv(
        np.linalg.cholesky(prior - weights @ weights.T + np.diag(noise))
    )
    earlier = np.pad(fitted["root"], ((0, 0), (0, len(classes))))
    rows = root @ np.hstack([-weights @ fitted["root"], np.eye(len(classes))])
    surprises = root @ (means - weights @ fitted["targets"])
    fitted |= {
        "support": np.vstack([fitted["support"], vectors]),
        "root": np.vstack([earlier, rows]),
        "targets": np.vstack([fitted["targets"], surprises]),
    }
    return params | {STATISTICS: {x: y.astype(np.float32) for x, y in fitted.items()}}
