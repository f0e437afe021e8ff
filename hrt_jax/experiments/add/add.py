"""Joins what is added with a finished run, and writes the new run's folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hrt_jax.errors import InputError
from hrt_jax.experiments.add import additions, models
from hrt_jax.experiments.add.additions import Labelled, NewPhotos, Rows
from hrt_jax.inference.new_classes import taught_vectors
from hrt_jax.inference.trained_run import TrainedRun
from hrt_jax.runs.known_photos import KnownPhotos
from hrt_jax.semantics.tables.transform import Transform
from hrt_jax.semantics.written import blank_lines, written_lines

# The findings that still hold. The estimates were for other classes.
_LASTING = {
    *("gamma", "gamma_chosen_on", "temperature", "temperature_unseen", "known_line"),
    *("epochs", "image_text", "subject", "sources", "unhelpful_sources"),
    *("seen_classes", "unseen_classes", "photos_learned"),
}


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
        classes: A class table. A row with a known name replaces that class's row.
        images: Photos of known or new classes: a folder with a subfolder for each
            class, or a mapping from names to what `predict` takes.
    """
    run = run if isinstance(run, TrainedRun) else TrainedRun(run)
    out, listed = Path(out).expanduser(), additions.listed_photos(images)
    if out.exists() and (not out.is_dir() or any(out.iterdir()) or out.samefile(".")):
        raise InputError(f"{out} is in use. Name a new or empty folder as --out.")
    if classes is None and not listed:
        raise InputError("There is nothing to add. Give --classes, --images or both.")
    if listed:
        models.require_photos_help(run)
    names, rows, label_of = additions.read_rows(run, classes, list(listed))
    semantics = _with_rows(run, names, rows)
    # A fault in the rows comes to light before any photo is embedded.
    blend = models.described_blend(run, rows, len(names), list(label_of.values()))
    photos = additions.embed_photos(run, listed, label_of)

    known = _known_photos(run, photos)
    if blend:
        grown = models.grown_blend(run, blend, names, photos, known)
    else:
        grown = models.grown_model(run, semantics, photos)
    findings = run.folder.validation() | grown.findings
    run.folder.write_grown(
        out,
        run.config,
        _addition(names, len(run.class_names), rows, photos),
        semantics | {"is_unseen": grown.is_unseen},
        grown.weights,
        {key: found for key, found in findings.items() if key in _LASTING},
        known,
    )
    return TrainedRun(out)


def _with_rows(
    run: TrainedRun, names: Sequence[str], rows: Sequence[Rows]
) -> dict[str, Any]:
    """The new semantics.npz, in which every new class is still unseen."""
    old, new = run.semantics, names[len(run.class_names) :]
    vectors = np.pad(old["class_vectors"], ((0, len(new)), (0, 0)))
    scales = Transform.from_arrays(old).scales
    # Of several lines for one class, the last holds.
    lines = [old.get("cells", np.empty(0, "S"))]
    if scales:
        lines.append(blank_lines(new, scales))
    for (table, own, has_attributes), labels in rows:
        vectors[labels[has_attributes]] = own[has_attributes]
        if scales and (given := np.flatnonzero(has_attributes).tolist()):
            row_of = {names[labels[row]]: row for row in given}
            lines.append(written_lines(table, scales, scales.values(table), row_of))
    return old | {
        "class_names": np.array(names),
        "class_vectors": vectors,
        "is_unseen": np.pad(old["is_unseen"], (0, len(new)), constant_values=True),
        "taught_vectors": taught_vectors(old),
        "cells": np.concatenate(lines),
    }


def _known_photos(run: TrainedRun, new: NewPhotos) -> KnownPhotos | None:
    """None if the run has no record of its photos: a part would pass for the whole."""
    if not new.files or (not run.photos and run.photo_counts.any()):
        return run.photos
    return KnownPhotos.joined(new.files, new.labels, new.summaries, run.photos)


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
