"""report.html: how a run went, where it fails, and some of its reasons."""

import collections
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from hrt_jax.data import Task
from hrt_jax.data.splits import members_of
from hrt_jax.evaluation.calibration import margins_of, seen_unseen_curve
from hrt_jax.evaluation.metrics import Leaders
from hrt_jax.features.inputs import Features
from hrt_jax.inference.candidates import candidates
from hrt_jax.inference.explain import explain_grids
from hrt_jax.inference.trained_run import TrainedRun
from hrt_jax.io.storage import atomic_write, sha256
from hrt_jax.report import plots
from hrt_jax.report.explanation_page import CLASSES, card
from hrt_jax.report.findings import describe_blend
from hrt_jax.report.pages import render_page

WEAKEST, CONFUSIONS = 10, 3


class WeakClass(NamedTuple):
    name: str
    is_unseen: bool
    images: int
    right: int
    confusions: list[tuple[str, int]]
    """The classes most often predicted instead, with their counts."""


def write_report(
    run: TrainedRun,
    task: Task,
    grids: Features,
    leaders: Leaders,
    results: dict[str, Any],
    notes: Sequence[str] = (),
) -> None:
    labels = task.labels[task.test]
    predictions = leaders.prediction(run.gamma)
    curve = seen_unseen_curve(margins_of(leaders, labels, task.is_unseen))
    cards = []
    if task.features is None and len(task.test):
        examples = task.test[_examples(labels, predictions, task.is_unseen)]
        cards = _cards(run, task, grids, examples)
    point = run.gamma, results["gzsl_unseen"], results["gzsl_seen"]
    content = {
        "run": run,
        "task": task,
        "results": results,
        "findings": describe_blend(results),
        "learning": plots.learning_curves(run.folder.log()),
        "trade_off": curve and plots.seen_unseen_plot(curve, *point),
        "weakest": weakest_classes(task, labels, predictions),
        "cards": cards,
        "notes": notes,
        "counts": np.bincount(task.labels[task.train], minlength=len(task.is_unseen))[
            ~task.is_unseen
        ].tolist(),
    }
    with atomic_write(run.folder.report) as file:
        file.write(render_page("report.html", content))


def weakest_classes(
    task: Task,
    labels: Int[np.ndarray, " image"],
    predictions: Int[np.ndarray, " image"],
) -> list[WeakClass]:
    found = []
    for label, members in enumerate(members_of(labels, len(task.class_names))):
        wrong = predictions[members][predictions[members] != label]
        if len(wrong):
            others = collections.Counter(task.class_names[x] for x in wrong)
            found.append(
                WeakClass(
                    task.class_names[label],
                    bool(task.is_unseen[label]),
                    len(members),
                    len(members) - len(wrong),
                    others.most_common(CONFUSIONS),
                )
            )
    return sorted(found, key=lambda weak: weak.right / weak.images)[:WEAKEST]


def _cards(
    run: TrainedRun, task: Task, grids: Features, examples: np.ndarray
) -> list[dict[str, Any]]:
    """By the model that was tested: the kept one may have learned these very photos."""
    if run.folder.validation().get("learned_from_drawn_images"):
        run = TrainedRun(run.folder.path, tested=True)
    paths = [task.images[index] for index in examples]
    if photos := run.photos:
        is_shown = np.isin(photos.hashes, [sha256(x).encode() for x in paths])
        run.photos = photos._replace(labels=np.where(is_shown, -1, photos.labels))
    among = candidates(run, None)
    found = explain_grids(run, paths, grids.take(examples), among, CLASSES)
    return [
        card(run, explanation, 0, truth=task.class_names[label])
        for explanation, label in zip(found, task.labels[examples], strict=True)
    ]


def _examples(
    labels: np.ndarray, predictions: np.ndarray, is_unseen: np.ndarray
) -> np.ndarray:
    """Indices of a right and a wrong prediction, for unseen and for seen classes."""
    order = np.random.default_rng(0).permutation(len(labels))
    kinds = 2 * ~is_unseen[labels] + (predictions != labels)
    return order[np.unique(kinds[order], return_index=True)[1]]
