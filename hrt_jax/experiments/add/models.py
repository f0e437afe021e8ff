"""How each kind of model takes further rows and photos."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool

from hrt_jax.data import Task
from hrt_jax.errors import InputError, listing
from hrt_jax.experiments.add.additions import NewPhotos, Rows
from hrt_jax.features.inputs import Features
from hrt_jax.inference.blend_classes import query_of
from hrt_jax.inference.trained_run import TrainedRun
from hrt_jax.io.progress import note
from hrt_jax.models import Params
from hrt_jax.models.blend import growth
from hrt_jax.models.blend.blend import Blend
from hrt_jax.models.blend.sources import ATTENTION, PHOTOS, listed_sources
from hrt_jax.runs.known_photos import KnownPhotos
from hrt_jax.semantics.attributes import Attributes
from hrt_jax.training.blend.fitting import BlendFitter, Fitted
from hrt_jax.training.blend.mixing import gamma_for
from hrt_jax.training.blend.trust import are_known

REFIT_GROWTH = 4  # With so many times its photos, a blend's weights are out of date.


class Grown(NamedTuple):
    weights: Params
    is_unseen: Bool[np.ndarray, " cls"]
    findings: dict[str, Any]
    """Those that have changed, by the keys of results.json."""


def require_photos_help(run: TrainedRun) -> None:
    if run.blend:
        own = run.config.model.blend
        if not own.learn or PHOTOS not in listed_sources(own.sources):
            raise InputError(
                "This blend is set to learn nothing from photos (model.blend.*). Add "
                "rows alone, or train with configs/custom.py."
            )
    elif not run.model.with_photos:
        raise InputError(
            f"The model {run.config.model.name} learns from photos only by training. "
            "Add rows alone, or use the blend, HRT+ or the closed form."
        )


def described_blend(
    run: TrainedRun, rows: Sequence[Rows], count: int, getting_photos: Sequence[int]
) -> Blend | None:
    """The run's blend, if it is one, with `count` classes and these rows."""
    blend = run.blend
    for classes, labels in rows:
        if blend:
            query = query_of(run, classes, np.isin(labels, getting_photos))
            blend = growth.with_classes(blend, query.described, labels, count)
    return blend


def grown_blend(
    run: TrainedRun,
    blend: Blend,
    names: Sequence[str],
    new: NewPhotos,
    known: KnownPhotos | None,
) -> Grown:
    before, findings = blend.evidence.photos.counts, dict[str, Any]()
    if new.files and known and _is_outgrown(run, blend, known):
        blend, findings = _fitted_anew(run, blend, names, known)
    elif new.files:
        blend = growth.with_photos(blend, new.summaries, new.labels, new.earlier)
    described, photos = blend.evidence.described, blend.evidence.photos
    if empty := listing(itertools.compress(names, ~are_known(described, photos))):
        raise InputError(
            f"With their photos moved, nothing would be known of: {empty}. Give their "
            "rows as --classes, or add to the run from before they came."
        )
    blend = growth.with_fitting_names(blend, photos.counts > 2 * before)
    is_unseen = photos.counts == 0
    # To have photos of a few classes does not make those more likely than the rest.
    gamma = max(gamma_for(is_unseen), min(run.gamma, 0.0))
    findings |= {
        "gamma": gamma if run.config.model.blend.learn else 0.0,
        "seen_classes": int(np.sum(~is_unseen)),
        "unseen_classes": int(np.sum(is_unseen)),
        "photos_learned": int(photos.counts.sum()),
    }
    return Grown(blend.to_tree(), is_unseen, findings)


def _is_outgrown(run: TrainedRun, blend: Blend, known: KnownPhotos) -> bool:
    """Whether to fit it anew. That needs all summaries, and cannot train attention."""
    if not (before := blend.evidence.photos.counts.sum()):
        return True
    if ATTENTION in blend.params or len(known.summaries) < len(known.labels):
        return False
    had_trials = "temperature" in run.folder.validation()
    return not had_trials or len(known.labels) >= REFIT_GROWTH * before


def _fitted_anew(
    run: TrainedRun, blend: Blend, names: Sequence[str], known: KnownPhotos
) -> Fitted:
    summaries, labels = known.summaries, known.labels[: len(known.summaries)]
    images = np.arange(len(labels))
    task = Task(
        images=tuple(images),
        labels=labels,
        train=images,
        test=images[:0],
        class_names=tuple(names),
        class_vectors=np.empty((len(names), 0)),
        is_unseen=np.bincount(labels, minlength=len(names)) == 0,
        attributes=Attributes(()),
    )
    described, width = blend.evidence.described, blend.evidence.photos.joint.shape[1]
    features = Features.pooled(summaries)
    fitter = BlendFitter(run.config, described, features, summaries, width)
    return fitter.fit(task, run.folder)


def grown_model(run: TrainedRun, semantics: Mapping[str, Any], new: NewPhotos) -> Grown:
    """For any model but the blend."""
    is_unseen, vectors = semantics["is_unseen"].copy(), semantics["class_vectors"]
    if not (with_photos := run.model.with_photos):
        return Grown(run.params, is_unseen, {})
    # Such a model ties a class's photos to its row, so a changed row needs them again.
    old = run.semantics["class_vectors"]
    changed = np.flatnonzero((vectors[: len(old)] != old).any(axis=1))
    summaries, labels = list(new.summaries), new.labels.tolist()
    if known := run.photos:
        again = np.flatnonzero(np.isin(known.labels[: len(known.summaries)], changed))
        summaries += list(known.summaries[again])
        labels += known.labels[again].tolist()
    elif lost := listing(run.class_names[x] for x in changed if not is_unseen[x]):
        note(f"This run has no record of its photos, so these become unseen: {lost}")
        is_unseen[changed] = True
    if not labels:
        return Grown(run.params, is_unseen, {})
    is_unseen[labels] = False
    normalised = run.scorer(vectors, 1).class_vectors
    photos = np.array(summaries), np.array(labels)
    return Grown(with_photos(run.params, *photos, normalised), is_unseen, {})
