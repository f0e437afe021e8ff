"""A user's data: a table of classes, images of each, or both."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from hrt_jax.data import own_splits
from hrt_jax.data.class_folders import Listed
from hrt_jax.data.own_files import table_and_images
from hrt_jax.data.own_splits import Placed
from hrt_jax.data.task import Request, Task
from hrt_jax.errors import Faults, listing
from hrt_jax.io.progress import note
from hrt_jax.semantics.attributes import Attributes, describe_by_table
from hrt_jax.semantics.names import matches_of, with_guesses
from hrt_jax.semantics.tables.table import ClassTable


class OwnData(NamedTuple):
    """All that is read before the images are opened."""

    table: ClassTable
    images: list[Placed]
    labels: Int[np.ndarray, " image"]
    is_unseen: Bool[np.ndarray, " cls"]
    class_vectors: Float[np.ndarray, "cls attr"]
    attributes: Attributes


def read_own_data(request: Request) -> Task:
    with Faults.raised_unless(None) as faults:
        table, images, labels, is_unseen, vectors, attributes = survey(request, faults)
    may_train = [request.as_in_format_2 or not image.is_held_out for image in images]
    task = Task(
        images=tuple(image.path for image in images),
        labels=labels,
        train=np.flatnonzero(may_train),
        test=np.empty(0, int),
        class_names=table.names,
        class_vectors=vectors,
        is_unseen=is_unseen,
        attributes=attributes,
    )
    if not images:
        return task
    if request.as_in_format_2:
        return own_splits.split_as_in_format_2(task, images, seed=request.seed)
    return own_splits.split(task, images, request.source, seed=request.seed)


def survey(request: Request, faults: Faults) -> OwnData:
    """Reads on after each fault that it can, and adds it to `faults`."""
    table, listed = table_and_images(request, faults)
    images, labels = _labelled(table, listed, faults)
    may_train = [request.as_in_format_2 or not image.is_held_out for image in images]
    counts = np.bincount(labels[np.flatnonzero(may_train)], minlength=len(table.names))
    is_unseen = _unseen_classes(table, counts, request.reads_text, faults)
    # A run of an earlier format brings its own vectors, made by its release's rules.
    vectors, attributes = np.empty((len(table.names), 0), np.float32), Attributes(())
    if not request.as_in_format_2:
        vectors, attributes = describe_by_table(
            table,
            table.names,
            range(len(table.names)),
            ~is_unseen,
            text_dim=request.text_dim,
            reads_text=request.reads_text,
            faults=faults,
        )
    return OwnData(table, images, labels, is_unseen, vectors, attributes)


def _labelled(
    table: ClassTable, listed: Listed, faults: Faults
) -> tuple[list[Placed], np.ndarray]:
    """In the table's order, so that a folder's spelling changes nothing."""
    label_of: dict[str, int] = {}
    with faults.noting():
        label_of = matches_of(listed, table.names)
        if strays := [name for name in listed if name not in label_of]:
            faults.append(
                f"{table.path} has no row for these classes of images: "
                f"{with_guesses(strays, table.names, label_of)}. Add their rows, "
                "correct the names, or move the images away. The names are read from "
                f"the column {table.names_column!r}: to use another, end its title "
                "with [name]."
            )
    folders = sorted(label_of, key=label_of.__getitem__)
    images = [image for folder in folders for image in listed[folder]]
    return images, np.array([label_of[x] for x in folders for _ in listed[x]], int)


def _unseen_classes(
    table: ClassTable, counts: np.ndarray, reads_text: bool, faults: Faults
) -> np.ndarray:
    stated = zip(table.is_unseen, counts, strict=True)
    is_unseen = np.array([not count if x is None else x for x, count in stated])
    if len(lacking := np.flatnonzero(~is_unseen & (counts == 0))):
        names = listing(map(table.mention, lacking), len(lacking))
        faults.append(
            f"{table.path} calls these classes seen, but they have no images: {names}. "
            "Add images outside any test or val subfolder, write unseen, or leave such "
            "rows out with --config.data.classes=with_images."
        )
    if len(is_unseen) < 2:
        faults.append(f"{table.path} has only one class. List two or more.")
    elif np.count_nonzero(~is_unseen) < 2 and not reads_text:
        faults.append(
            f"{table.path} has fewer than two seen classes with images, so there is "
            "nothing to learn from. Add some."
        )
    bare = [x for x in np.flatnonzero(is_unseen) if table.is_unseen[x] is None]
    if bare:
        names = listing((table.names[x] for x in bare), len(bare))
        note(
            f"With no images to train on, these classes are unseen: {names}"
            + ". --config.data.classes=with_images leaves them out" * bool(counts.any())
        )
    return is_unseen
