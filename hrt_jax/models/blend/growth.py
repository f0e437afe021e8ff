"""A fitted blend takes further classes and photos. Its weights and whitening stay."""

import dataclasses

import numpy as np
from jaxtyping import Bool, Float, Int

from hrt_jax.models.blend.blend import Blend
from hrt_jax.models.blend.sources import Described
from hrt_jax.models.blend.views import Photos, views_of

USUAL_FIT = 0.13  # SigLIP's cosine between a true name and its photos.
NAME_SLACK = 0.015  # By how much a name may fall short of the usual.


def with_classes(
    blend: Blend, described: Described, labels: Int[np.ndarray, " row"], count: int
) -> Blend:
    """One of `count` classes, of which those at `labels` are `described` anew."""

    def longer(rows: np.ndarray) -> np.ndarray:
        more = np.zeros((count - len(rows), *rows.shape[1:]), rows.dtype)
        return np.concatenate([rows, more])

    own = {source: longer(x) for source, x in blend.evidence.described.items()}
    for source, vectors in own.items():
        vectors[labels] = described[source]
    photos = Photos(*map(longer, blend.evidence.photos))
    evidence = dataclasses.replace(blend.evidence, described=own, photos=photos)
    return blend._replace(evidence=evidence)


def with_photos(
    blend: Blend,
    summaries: Float[np.ndarray, "photo _"],
    labels: Int[np.ndarray, " photo"],
    earlier: Int[np.ndarray, " photo"],
) -> Blend:
    """Each photo joins the mean of its class, and leaves that of any `earlier` one."""
    *means, counts = blend.evidence.photos
    moved, size = earlier >= 0, len(counts)
    new = counts + np.bincount(labels, minlength=size)
    new -= np.bincount(earlier[moved], minlength=size)
    views = views_of(blend.params["whitening"], summaries)
    sums = [mean * counts[:, None] for mean in means]
    for total, view in zip(sums, views, strict=True):
        np.add.at(total, labels, view)
        np.subtract.at(total, earlier[moved], view[moved])
    shares = (new > 0) / np.maximum(new, 1)
    whitened, joint = ((x * shares[:, None]).astype(np.float32) for x in sums)
    evidence = dataclasses.replace(blend.evidence, photos=Photos(whitened, joint, new))
    return blend._replace(evidence=evidence)


def with_fitting_names(blend: Blend, chosen: Bool[np.ndarray, " cls"]) -> Blend:
    """Moves the `chosen` classes' names towards their photos, if they fit those badly.

    Or a class such as `sample 7` would lose its own photos to better-named ones.
    """
    evidence, (_, means, counts) = blend.evidence, blend.evidence.photos
    if "names" not in evidence.matched or not chosen.any():
        return blend
    names, has_photos = evidence.described["names"].copy(), counts > 0
    fits = np.einsum("cwj,cj->c", names, means) / names.shape[1]
    others = fits[has_photos & ~chosen]
    usual = others.mean() if len(others) else max(np.median(fits[chosen]), USUAL_FIT)
    lacks = (usual - NAME_SLACK - fits[chosen]).clip(0)
    # Along what sets its photos apart, so that it fits other photos no better.
    own, rest = means[chosen], max(has_photos.sum() - 1, 1)
    apart = own - (means.sum(axis=0) - own) / rest
    steps = lacks / np.maximum((apart * own).sum(axis=1), 0.05)
    names[chosen] += (steps[:, None] * apart)[:, None]
    described = evidence.described | {"names": names}
    return blend._replace(evidence=dataclasses.replace(evidence, described=described))
