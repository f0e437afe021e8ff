"""Replaces a task's class vectors by those from class names, a table or TF-IDF."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from hrt_jax.data.benchmarks.zsl_gan import with_tfidf_matrix
from hrt_jax.data.task import Task
from hrt_jax.errors import InputError, listing
from hrt_jax.io.progress import note
from hrt_jax.semantics.attribute_vectors import embed_phrases
from hrt_jax.semantics.attributes import Attributes, describe_by_table
from hrt_jax.semantics.names import match_names, plain_words
from hrt_jax.semantics.tables.table import read_class_table

NAME_DIMENSION = "name dimension"


def with_class_vectors(
    task: Task, semantics: ConfigDict, root: Path, *, reads_text: bool = False
) -> Task:
    """Applies `semantics.class_vectors`. Without attributes, the names stand in."""
    has_enough = task.attributes.names or reads_text
    source = semantics.class_vectors or ("" if has_enough else "names")
    if source == "names":
        phrases = [plain_words(name) for name in task.class_names]
        vectors = embed_phrases(semantics.attribute_vectors, phrases, root)
        attributes = Attributes.numbered(vectors.shape[1], NAME_DIMENSION)
        attributes = attributes._replace(
            unusable=unknown_names(task.class_names, vectors)
        )
        return dataclasses.replace(task, class_vectors=vectors, attributes=attributes)
    if source.lower().endswith(".mat"):
        return with_tfidf_matrix(task, Path(source), semantics.text_dim)
    if source:
        return _from_table(task, Path(source), semantics.text_dim, reads_text)
    return task


def unknown_names(names: Sequence[str], vectors: np.ndarray) -> str:
    """An error message that lists the classes with zero vectors; empty if none."""
    unknown = listing(
        x for x, vector in zip(names, vectors, strict=True) if not vector.any()
    )
    return unknown and (
        f"semantics.attribute_vectors knows no word of these class names: {unknown}. "
        "Use plainer names, or a sentence model, which knows every word."
    )


def check_class_vectors(
    names: Sequence[str], vectors: np.ndarray, *, reads_text: bool = False
) -> None:
    """Raises on values that are not finite, and names classes that are alike."""
    is_finite = np.isfinite(vectors).all(axis=1)
    if broken := [names[x] for x in np.flatnonzero(~is_finite).tolist()]:
        raise InputError(f"These classes' vectors are not finite: {listing(broken)}.")
    twins = [] if reads_text else alike_classes(names, vectors, {})
    if twins:
        note(
            "These classes have identical vectors, so no model can tell them apart: "
            f"{listing(f'({listing(x)})' for x in twins)}"
        )


def alike_classes(
    names: Sequence[str], vectors: np.ndarray, descriptions: Mapping[str, str]
) -> list[list[str]]:
    """The groups of classes that have the same vector and description."""
    groups = collections.defaultdict(list)
    for name, vector in zip(names, vectors, strict=True):
        groups[vector.tobytes(), descriptions.get(name)].append(name)
    return [group for group in groups.values() if len(group) > 1]


def _from_table(task: Task, path: Path, text_dim: int, reads_text: bool) -> Task:
    table = read_class_table(path, classes=task.class_names, names_suffice=reads_text)
    rows = match_names(
        task.class_names,
        table.names,
        problem=f"{path} has no row for",
        fix="Give each class of the data set a row.",
    )
    vectors, attributes = describe_by_table(
        table,
        task.class_names,
        rows,
        ~task.is_unseen,
        text_dim=text_dim,
        reads_text=reads_text,
    )
    return dataclasses.replace(task, class_vectors=vectors, attributes=attributes)
