"""Scores a run on any folder of labelled images, and finds its mistakes."""

import collections
import itertools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hrt_jax.data.class_folders import class_folders, subfolders
from hrt_jax.errors import InputError, listing
from hrt_jax.experiments.labelled import score_labelled
from hrt_jax.experiments.readable import OnFault, readable_grids
from hrt_jax.experiments.results import Results
from hrt_jax.features.image_files import identify
from hrt_jax.inference.adaptation import require_adaptable
from hrt_jax.inference.candidates import candidates
from hrt_jax.inference.predict import Prediction
from hrt_jax.inference.trained_run import TrainedRun
from hrt_jax.io.outputs import write_output
from hrt_jax.io.progress import note
from hrt_jax.report.folder_report import folder_report
from hrt_jax.report.pages import page_path
from hrt_jax.semantics.names import matches_of, with_guesses

MISTAKES = 48
_LAYOUT = "Sort the images as FOLDER/CLASS/*.jpg"


def evaluate_folder(
    run: TrainedRun,
    folder: Path,
    *,
    adapt: bool,
    report: str | Path | None,
    on_fault: OnFault,
) -> Results:
    """The keys of results.json, and those of a folder: see docs/reports.md."""
    folder, names = Path(os.path.abspath(folder)), run.class_names
    page = run.folder.path / "evaluations" / f"{folder.name}{'-adapted' * adapt}.html"
    page = page_path(report, run.folder) if report else page
    label_of, strangers = _labelled_images(folder, names)
    if adapt:
        require_adaptable(run, len(label_of), candidates(run, None))
    paths, grids = readable_grids(run, list(label_of), on_fault)
    labels = np.array([label_of[path] for path in paths])
    if not (is_known := labels >= 0).any():
        raise InputError(f"No image of the run's classes in {folder} can be read.")

    photos = run.photos
    learned_as = (
        photos.labels_of(identify(paths)) if photos else np.full(len(paths), -1)
    )
    is_new = learned_as < 0
    is_training = not (is_known & is_new).any()
    is_scored = is_known & (is_new | is_training)
    results, found = score_labelled(
        run, grids, np.where(is_scored, labels, -1), adapt=adapt
    )
    can_tell = photos or run.semantics["is_unseen"].all()
    wrong = [
        x for x, y in enumerate(labels) if y >= 0 and found[x].classes != [names[y]]
    ]
    wrong.sort(key=lambda x: -found[x].probabilities[0])
    confusions = collections.Counter(
        (names[labels[x]], found[x].classes[0]) for x in wrong if is_scored[x]
    )
    sizes = collections.Counter(names[label] for label in labels[is_scored])
    results |= {
        "scored_on": "training" if is_training else "folder",
        "folder": str(folder),
        "unreadable_images": len(label_of) - len(paths),
        "learned_images": int(np.sum(~is_new)) if can_tell else None,
        "stranger_classes": strangers,
        "stranger_images": int(np.sum(~is_known & is_new)),
        "strangers_flagged": _flagged(found, ~is_known & is_new),
        "known_flagged": _flagged(found, is_scored),
        "confusions": [
            {"class": own, "taken_for": other, "images": count, "of": sizes[own]}
            for (own, other), count in confusions.most_common()
        ],
        "mistakes": [
            _mistake(paths[x], labels[x], learned_as[x], found[x], names)
            for x in wrong[:MISTAKES]
        ],
    }
    return results | {"report": _write(page, run, results)}


def _labelled_images(
    folder: Path, names: Sequence[str]
) -> tuple[dict[Path, int], list[str]]:
    """Each image's class, or -1, and the folders that are of no class."""
    if folder.is_dir() and not subfolders(folder):
        raise InputError(f"{folder} holds no class's folder. {_LAYOUT}.")
    listed = class_folders(folder)
    label_of = matches_of(listed, names)
    strangers = [name for name in listed if name not in label_of]
    guesses = with_guesses(strangers, names, {})
    if not label_of:
        raise InputError(
            f"No folder in {folder} is named like a class of the run: {guesses}. "
            f"{_LAYOUT}. Its classes are {listing(names)}."
        )
    if strangers:
        note(f"These folders are of no class of the run, so of strangers: {guesses}")
    labels = {x.path: label_of.get(name, -1) for name in listed for x in listed[name]}
    return labels, strangers


def _flagged(predictions: Sequence[Prediction], chosen: np.ndarray) -> int | None:
    """None if the run cannot tell strangers."""
    if predictions[0].unknown is None:
        return None
    return sum(x.is_stranger for x in itertools.compress(predictions, chosen))


def _mistake(
    path: Path, label: int, learned_as: int, found: Prediction, names: Sequence[str]
) -> dict[str, Any]:
    return {
        "image": str(path),
        "class": names[label],
        "taken_for": found.classes[0],
        "probability": found.probabilities[0],
        "flagged": bool(found.is_stranger),
        "learned_as": names[learned_as] if learned_as >= 0 else None,
    }


def _write(page: Path, run: TrainedRun, results: Mapping[str, Any]) -> str | None:
    """The page's path, or None. A read-only run folder must not cost the figures."""
    try:
        write_output(page, folder_report(run, results))
    except (InputError, OSError) as error:
        note(f"There is no report, but --report can name another place. {error}")
        return None
    return str(page)
