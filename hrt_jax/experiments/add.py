"""Makes a new run from a finished one, and further classes or photos."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hrt_jax.data import Task
from hrt_jax.errors import InputError
from hrt_jax.experiments.additions import (
    Labelled,
    NewPhotos,
    Rows,
    embed_photos,
    listed_photos,
    read_rows,
)
from hrt_jax.features.inputs import Features
from hrt_jax.inference.blend_classes import query_of
from hrt_jax.inference.new_classes import taught_vectors
from hrt_jax.inference.trained_run import TrainedRun
from hrt_jax.models import Params
from hrt_jax.models.blend.blend import Blend
from hrt_jax.models.blend.growth import with_classes, with_photos
from hrt_jax.models.blend.sources import PHOTOS, listed_sources
from hrt_jax.runs.known_photos import KnownPhotos
from hrt_jax.semantics.attributes import Attributes
from hrt_jax.semantics.tables.transform import Transform
from hrt_jax.semantics.written import written_lines
from hrt_jax.training.blend.fitting import BlendFitter
from hrt_jax.training.blend.mixing import gamma_for

Findings = dict[str, Any]
# What the trials said of the earlier classes.
_OUTDATED = ("zsl_top1", "estimate_", "one_photo_", "seen_top1", "learned_from_drawn")


def add(
    run: TrainedRun | str | Path,
    out: str | Path,
    *,
    classes: str | Path | None = None,
    images: Labelled | None = None,
) -> TrainedRun:
    """Writes the run with these additions to the new folder `out`, and opens it.

    Args:
        run: An opened run, or its folder. It stays as it is.
        classes: A class table. A row with a known name changes that class.
        images: Photos of known or new classes: a folder with a subfolder for each
            class, or a mapping from names to what `predict` takes.
    """
    run = run if isinstance(run, TrainedRun) else TrainedRun(run)
    out, listed = Path(out).expanduser(), listed_photos(images)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} exists. Name a new or empty folder as --out.")
    if classes is None and not listed:
        raise InputError("There is nothing to add. Give --classes, --images or both.")
    if listed:
        _require_photos_help(run)
    names, rows, label_of = read_rows(run, classes, list(listed))
    semantics = _with_rows(run, names, rows)
    blend = run.blend and _with_described(run, rows, len(names), label_of.values())
    photos = embed_photos(run, listed, label_of)

    found = run.folder.validation().items()
    findings = {x: y for x, y in found if not x.startswith(_OUTDATED)}
    if blend:
        blend, findings = _blend_with(run, blend, photos, names, findings)
        weights, semantics["is_unseen"] = (
            blend.to_tree(),
            blend.evidence.photos.counts == 0,
        )
    else:
        weights = _params_with(run, semantics, photos)
        semantics["is_unseen"][photos.labels] = False
    known = KnownPhotos.joined(
        photos.files, photos.labels, photos.summaries, run.photos
    )
    addition = _addition(names, len(run.class_names), rows, photos)
    run.folder.write_grown(
        out, run.config, addition, semantics, weights, findings, known
    )
    return TrainedRun(out)


def _require_photos_help(run: TrainedRun) -> None:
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


def _with_rows(
    run: TrainedRun, names: Sequence[str], rows: Sequence[Rows]
) -> dict[str, Any]:
    """The new semantics.npz, in which every new class is still unseen."""
    old, more = run.semantics, len(names) - len(run.class_names)
    vectors = np.pad(old["class_vectors"], ((0, more), (0, 0)))
    scales, lines = (
        Transform.from_arrays(old).scales,
        [old.get("cells", np.empty(0, "S"))],
    )
    for (table, own, has_attributes), labels in rows:
        vectors[labels[has_attributes]] = own[has_attributes]
        if scales and has_attributes.any():
            row_of = {
                names[labels[x]]: x for x in np.flatnonzero(has_attributes).tolist()
            }
            lines.append(written_lines(table, scales, scales.values(table), row_of))
    return old | {
        "class_names": np.array(names),
        "class_vectors": vectors,
        "is_unseen": np.pad(old["is_unseen"], (0, more), constant_values=True),
        "taught_vectors": taught_vectors(old),
        "cells": np.concatenate(lines),
    }


def _with_described(
    run: TrainedRun, rows: Sequence[Rows], count: int, shown: Collection[int]
) -> Blend:
    assert run.blend
    blend = run.blend
    for classes, labels in rows:
        query = query_of(run, classes, have_photos=np.isin(labels, list(shown)))
        blend = with_classes(blend, query.described, labels, count)
    return blend


def _blend_with(
    run: TrainedRun,
    blend: Blend,
    photos: NewPhotos,
    names: Sequence[str],
    findings: Findings,
) -> tuple[Blend, Findings]:
    if blend.evidence.photos.counts.any():
        blend = with_photos(blend, photos.summaries, photos.labels, photos.earlier)
    elif photos.files:
        blend, fitted = _fitted_to_first_photos(run, blend, photos, names)
        findings = findings | fitted
    counts = blend.evidence.photos.counts
    return blend, findings | {
        "gamma": gamma_for(counts == 0) if run.config.model.blend.learn else 0.0,
        "seen_classes": int(np.sum(counts > 0)),
        "unseen_classes": int(np.sum(counts == 0)),
        "photos_learned": int(counts.sum()),
    }


def _fitted_to_first_photos(
    run: TrainedRun, blend: Blend, photos: NewPhotos, names: Sequence[str]
) -> tuple[Blend, Findings]:
    """A run that had no photos has no whitening and has had no trials."""
    summaries, images = photos.summaries, np.arange(len(photos.files))
    task = Task(
        images=tuple(images),
        labels=photos.labels,
        train=images,
        test=images[:0],
        class_names=tuple(names),
        class_vectors=np.empty((len(names), 0)),
        is_unseen=np.bincount(photos.labels, minlength=len(names)) == 0,
        attributes=Attributes(()),
    )
    features = Features.pooled(summaries)
    described, width = blend.evidence.described, summaries.shape[1]
    return BlendFitter(run.config, described, features, summaries, width).fit(
        task, run.folder
    )


def _params_with(run: TrainedRun, semantics: Any, photos: NewPhotos) -> Params:
    if not photos.files or not run.model.with_photos:
        return run.params
    vectors = run.scorer(semantics["class_vectors"], 1).class_vectors
    return run.model.with_photos(run.params, photos.summaries, photos.labels, vectors)


def _addition(
    names: Sequence[str], earlier: int, rows: Sequence[Rows], photos: NewPhotos
) -> dict[str, Any]:
    """What run.json says of it."""
    counts = np.bincount(photos.labels, minlength=len(names)).tolist()
    return {
        "new_classes": names[earlier:],
        "changed_classes": [names[x] for y in rows for x in y.labels if x < earlier],
        "photos": {x: y for x, y in zip(names, counts, strict=True) if y},
        "moved_photos": int(np.sum(photos.earlier >= 0)),
    }
