"""Measures what finished runs gain by `add` and `--adapt`, and how they tell strangers.

python tools/after_training.py runs/birds runs/flowers ...

Each run is scored on its own test images. Those of the other runs are its strangers,
so name runs of the same networks on different subjects.
"""

import argparse
import collections
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from hrt_jax import api
from hrt_jax.cli.table import markdown_table
from hrt_jax.evaluation.metrics import add_gamma, per_class_accuracy
from hrt_jax.experiments.inputs import inputs_of_finished_run
from hrt_jax.features.inputs import Features
from hrt_jax.inference.candidates import candidates
from hrt_jax.inference.reading import read_grids
from hrt_jax.models.layers import unit

DRAWS, PAIRS = 5, 40
STRIDE = 4  # Of the other runs' images, one in so many is taken.
Figures = Iterator[tuple[str, float]]


class Tested(NamedTuple):
    run: api.TrainedRun
    paths: list[Path]
    grids: Features
    labels: np.ndarray

    @classmethod
    def of(cls, workdir: Path) -> "Tested":
        run = api.TrainedRun(workdir, tested=True)
        inputs, supply = inputs_of_finished_run(run.folder.config(), None, run.folder)
        task, test = inputs.task, inputs.task.test
        paths = [task.images[index] for index in test]
        return cls(run, paths, supply.centre().take(test), task.labels[test])

    @property
    def is_unseen(self) -> np.ndarray:
        return self.run.semantics["is_unseen"]


def read(
    run: api.TrainedRun, grids: list, classes: np.ndarray, adapt: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Each image's best among the chosen classes, and its probability of none."""
    among = candidates(run, None).take(classes)
    found = list(read_grids(run, grids, len(grids), among, adapt=adapt))
    scores = add_gamma(np.array([x.scores for x in found]), run.gamma, among.is_unseen)
    unknown = np.array([x.unknown for x in found], float)
    return np.flatnonzero(classes)[scores.argmax(axis=1)], unknown


def harmonic(best: np.ndarray, labels: np.ndarray, is_unseen: np.ndarray) -> float:
    new = is_unseen[labels]
    unseen, seen = (per_class_accuracy(best[x], labels[x]) for x in (new, ~new))
    return 2 * unseen * seen / (unseen + seen)


def one_photo(own: Tested) -> Figures:
    run, paths, grids, labels = own
    unseen, everyone = np.flatnonzero(own.is_unseen), np.ones_like(own.is_unseen)
    vectors, rows = unit(grids.summaries()), list(grids)
    if run.blend:
        query = run.blend.evidence.own_classes
        vectors = unit(run.blend.locate(grids.summaries(), query)[0])
    by_row = read(run, rows, own.is_unseen)[0]
    for seed in range(DRAWS):
        rng = np.random.default_rng(seed)
        shown = [rng.choice(np.flatnonzero(labels == label)) for label in unseen]
        is_rest = ~np.isin(np.arange(len(labels)), shown)
        scored = is_rest & own.is_unseen[labels]
        with tempfile.TemporaryDirectory() as out:
            images = {run.class_names[labels[x]]: paths[x] for x in shown}
            grown = api.add(run, out, images=images)
            by_both = read(grown, rows, own.is_unseen)[0]
            among_all = read(grown, rows, everyone)[0][is_rest]
        for title, best in {
            "the row alone": by_row,
            "the nearest photo": unseen[(vectors @ vectors[shown].T).argmax(axis=1)],
            "the row and one photo": by_both,
        }.items():
            yield f"T1 by {title}", per_class_accuracy(best[scored], labels[scored])
        yield "H with one photo", harmonic(among_all, labels[is_rest], own.is_unseen)


def strangers(own: Tested, others: list[list]) -> Figures:
    run, rows, new = own.run, list(own.grids), own.is_unseen[own.labels]
    everyone, among_seen = np.ones_like(own.is_unseen), read(run, rows, ~own.is_unseen)
    yield "AUROC, unseen rows removed", 100 * roc_auc_score(new, among_seen[1])
    yield "flagged then: removed classes", 100 * np.mean(among_seen[1][new] >= 0.5)
    yield "flagged then: the others", 100 * np.mean(among_seen[1][~new] >= 0.5)
    flagged = read(run, rows, everyone)[1] >= 0.5
    yield "flagged: own classes", 100 * flagged.mean()
    yield "flagged: own unseen classes", 100 * flagged[new].mean()
    if shares := [100 * np.mean(read(run, x, everyone)[1] >= 0.5) for x in others]:
        yield "flagged: other sets", np.mean(shares)
        yield "flagged: the hardest other set", min(shares)


def adapting(own: Tested, others: list[list]) -> Figures:
    run, _, grids, labels = own
    everyone, rng = np.ones_like(own.is_unseen), np.random.default_rng(0)

    def both(
        title: str, images: np.ndarray, classes: np.ndarray, more: list
    ) -> Figures:
        """Images of other classes than `classes` are strangers, as `more` are."""
        rows, truth = [*grids.take(np.flatnonzero(images)), *more], labels[images]
        for adapt in False, True:
            best, known = (
                read(run, rows, classes, adapt)[0][: len(truth)],
                classes[truth],
            )
            if title.startswith("H"):
                figure = harmonic(best[known], truth[known], own.is_unseen)
            else:
                figure = per_class_accuracy(best[known], truth[known])
            yield title + ", adapted" * adapt, figure

    yield from both("T1", own.is_unseen[labels], own.is_unseen, [])
    yield from both("H", everyone[labels], everyone, [])
    for _ in range(PAIRS):
        pair = rng.choice(np.unique(labels), 2, replace=False)
        yield from both("accuracy on two classes", np.isin(labels, pair), everyone, [])
    if far := [row for rows in others for row in rows]:
        more = [far[x] for x in rng.choice(len(far), len(labels))]
        yield from both("H, half from other sets", everyone[labels], everyone, more)
    for half in np.array_split(rng.permutation(np.flatnonzero(own.is_unseen)), 2):
        kept = ~np.isin(np.arange(len(everyone)), half)
        yield from both("H, half the unseen rows removed", everyone[labels], kept, [])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, nargs="+")
    api.reuse_freed_memory()
    workdirs = parser.parse_args().runs
    sets = [Tested.of(workdir) for workdir in workdirs]
    table = collections.defaultdict(lambda: [[] for _ in sets])
    for column, own in enumerate(sets):
        others = [list(x.grids)[::STRIDE] for x in sets if x is not own]
        for figures in one_photo(own), strangers(own, others), adapting(own, others):
            for title, figure in figures:
                table[title][column].append(figure)
    rows = [[title, *(float(np.mean(x)) for x in row)] for title, row in table.items()]
    print(markdown_table(["", *(workdir.name for workdir in workdirs)], rows))


if __name__ == "__main__":
    main()
