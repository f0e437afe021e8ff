"""Which of the blend's texts say something about the photos, and which are codes."""

import itertools
from collections.abc import Sequence

import numpy as np

from hrt_jax.errors import InputError, listing
from hrt_jax.models.blend.channels import Evidence, has
from hrt_jax.models.blend.sources import BLEND_SOURCES, Described
from hrt_jax.models.blend.views import Photos
from hrt_jax.models.layers import unit
from hrt_jax.semantics.wordings import are_codes

# SigLIP's cosine to a true caption is above this, and to a code below it.
_TRUE_COSINE = 0.085
# A text's lead on its own class's photos that chance rarely gives, for one class.
_CHANCE_LEAD = 0.02


def trusted_evidence(
    described: Described, photos: Photos, names: Sequence[str], *, tests: bool
) -> Evidence:
    """Without `tests`, every text is taken at its word."""
    texts = [name for name in described if BLEND_SOURCES[name].is_text]
    has_codes = tests and "names" in texts and are_codes(names)
    doubted = [
        source
        for source in (texts if tests else ())
        if not _fit_photos(described[source], photos, has_codes and source == "names")
    ]
    others = {source: x for source, x in described.items() if source != "names"}
    if has_codes and "names" in doubted and are_known(others, photos).all():
        described, texts = others, [x for x in texts if x != "names"]
    if unknown := list(itertools.compress(names, ~are_known(described, photos))):
        raise InputError(
            "No source in model.blend.sources knows anything of these classes: "
            f"{listing(unknown)}. Describe them, or list more sources."
        )
    # With nothing better, texts are tried all the same: the trials set their weight.
    if described.keys() - doubted:
        texts = [source for source in texts if source not in doubted]
    return Evidence(described, photos, tuple(texts), tuple(doubted))


def are_known(described: Described, photos: Photos) -> np.ndarray:
    return np.any([photos.counts > 0, *map(has, described.values())], axis=0)


def _fit_photos(texts: np.ndarray, photos: Photos, are_suspect: bool) -> bool:
    """Whether texts fit their own classes' photos, as far as those can tell."""
    classes = (photos.counts > 0) & has(texts)
    if (count := classes.sum()) < 2:
        return not are_suspect
    vectors, means = unit(texts[classes, 0]), photos.joint[classes]
    own = (vectors * means).sum(axis=1).mean()
    lead = (own - vectors.mean(axis=0) @ means.mean(axis=0)) * count / (count - 1)
    chance = _CHANCE_LEAD / (1 if are_suspect else count**0.5)
    return bool(own > _TRUE_COSINE or lead > chance)
