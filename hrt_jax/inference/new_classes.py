"""What a user asks a run for, as class vectors on the run's scale."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from ml_collections import ConfigDict

from hrt_jax.data import data_root
from hrt_jax.data.class_vectors import (
    NAME_DIMENSION,
    check_class_vectors,
    unknown_names,
)
from hrt_jax.errors import InputError, listing
from hrt_jax.io.progress import note
from hrt_jax.io.storage import equal_but_for_rounding
from hrt_jax.runs.sweep_folder import finished_run
from hrt_jax.semantics.attribute_vectors import embed_phrases
from hrt_jax.semantics.names import bare_key, match_names, plain_words
from hrt_jax.semantics.tables.columns import Column
from hrt_jax.semantics.tables.evidence import unusable_rows
from hrt_jax.semantics.tables.magnitudes import check_magnitudes
from hrt_jax.semantics.tables.roles import why_set_aside
from hrt_jax.semantics.tables.scales import Scales
from hrt_jax.semantics.tables.table import ClassTable, read_class_table, table_of_names
from hrt_jax.semantics.tables.transform import Transform
from hrt_jax.semantics.tables.words import meaning_of, phrases_of, word_key

Semantics = Mapping[str, np.ndarray]
"""A run's semantics.npz."""
Vectors = Float[np.ndarray, "cls attr"]
_QUERY = Path("--attribute")


class NewClasses(NamedTuple):
    table: ClassTable
    vectors: Vectors
    has_attributes: Bool[np.ndarray, " cls"]


def embed_classes(
    workdir: str | Path, table: str | Path
) -> dict[str, Float[np.ndarray, " attr"]]:
    """Each class of a table as a vector, by the transform that the run has fitted."""
    run = finished_run(workdir)
    classes, vectors, _ = read_classes(run.config(), run.semantics(), table)
    return dict(zip(classes.names, vectors, strict=True))


def read_classes(
    config: ConfigDict, semantics: Semantics, path: str | Path
) -> NewClasses:
    table = read_class_table(
        Path(os.path.expanduser(path)),
        classes=semantics["class_names"].tolist(),
        attributes=_titles(semantics),
        names_suffice=reads_text(semantics),
    )
    classes = _classes_of(config, semantics, table)
    check_class_vectors(table.names, classes.vectors, reads_text=reads_text(semantics))
    return classes


def taught_vectors(semantics: Semantics) -> Vectors:
    """Those of the classes that were seen in training, which `add` does not change."""
    seen = semantics["class_vectors"][~semantics["is_unseen"]]
    return semantics.get("taught_vectors", seen)


def reads_text(semantics: Semantics) -> bool:
    """Whether an image-text model reads the run's names and descriptions."""
    return "descriptions" in semantics


def _classes_of(
    config: ConfigDict, semantics: Semantics, table: ClassTable
) -> NewClasses:
    """A table's rows as class vectors on the run's scale. Columns match by name."""
    everyone, width = np.ones(len(table.names), bool), len(semantics["attribute_names"])
    if _by_names(semantics):
        return NewClasses(table, _embed_names(config, semantics, table.names), everyone)
    known = set(map(bare_key, _titles(semantics)))
    others = [x for x in table.columns if bare_key(x.name) not in known]
    unknown = [column.name for column in others if not why_set_aside(column)]
    has_text = reads_text(semantics)
    if has_text and len(others) == len(table.columns):
        _note_unused(table, unknown)
        return NewClasses(table, np.zeros((len(everyone), width), "f4"), ~everyone)
    transform, trained = Transform.from_arrays(semantics), semantics["class_vectors"]
    is_seen = ~semantics["is_unseen"]
    if transform.scales or transform.vocabulary:
        scales, vectors = transform.scales, transform.apply(transform.read(table))
        if scales:
            trained = scales.unscaled(trained[:, : len(scales.column)])
    else:
        names, seen = semantics["attribute_names"], taught_vectors(semantics)
        blank = np.full(len(names), "")
        spans = seen.min(0), seen.max(0), seen.mean(0)
        scales = Scales(names, blank, blank, *spans, rule=blank)
        vectors = scales.filled(scales.values(table, quiet=False)).astype(np.float32)
    if any(table.descriptions) and not (transform.vocabulary or has_text):
        unknown.append("description")
        table = dataclasses.replace(table, descriptions=())
    _note_unused(table, unknown)
    label_of = {bare_key(x): y for y, x in enumerate(semantics["class_names"].tolist())}
    keys = enumerate(map(bare_key, table.names))
    labels = {row: label_of[key] for row, key in keys if key in label_of}
    rows = range(len(table.names))
    has_photos = np.array([row in labels and is_seen[labels[row]] for row in rows])
    fault = unusable_rows(table, rows, has_photos, scales, transform.vocabulary)
    if fault and not has_text:
        raise InputError(fault)
    if scales:
        # A class that `add` brought without a row has a vector of zeros.
        own, is_grown = semantics["class_vectors"], "taught_vectors" in semantics
        known_rows = {
            x: trained[y] for x, y in labels.items() if own[y].any() or not is_grown
        }
        check_magnitudes(table, scales, known_rows)
    is_given = scales.has_value(table) if scales and has_text else everyone
    return NewClasses(table, vectors, is_given)


def _note_unused(table: ClassTable, columns: Sequence[str]) -> None:
    if columns:
        note(f"{table.path.name}: the run does not use the columns {listing(columns)}")


def known_class(semantics: Semantics, name: str) -> int:
    """Its number among the run's classes."""
    names = semantics["class_names"].tolist()
    fix = "Describe a new class by --classes, --attribute or --description."
    if _by_names(semantics):
        fix = "For a new name, use --description."
    return match_names([name], names, problem="The run has no class", fix=fix)[0]


def described_class(
    config: ConfigDict,
    semantics: Semantics,
    attributes: Mapping[str, str],
    description: str,
) -> NewClasses:
    """One class from some attributes or a text. The rest counts as unknown."""
    transform = Transform.from_arrays(semantics)
    if description and not attributes and _by_names(semantics):
        return _classes_of(config, semantics, table_of_names(_QUERY, [description]))
    if _by_names(semantics):
        raise InputError("This run knows classes by their names. Use --description.")
    if description and not (transform.vocabulary or reads_text(semantics)):
        raise InputError("This run learned from no descriptions. Use --attribute.")
    if (
        transform.vocabulary
        and description
        and not transform.vocabulary.understands([description]).any()
    ):
        raise InputError(
            "No seen class's description has any of these words, apart from those "
            "that say nothing."
        )
    titles = _titles(semantics)
    fix = f"It has {listing(titles) or 'none'}."
    positions = match_names(
        attributes, titles, problem="The run has no attribute", fix=fix
    )
    cells = dict(zip(positions, attributes.values(), strict=True))
    columns = tuple(
        Column(title, [cells.get(index, "?").strip()], _QUERY, [1], {"."})
        for index, title in enumerate(titles)
    )
    if transform.scales:
        for column in columns:
            _check_words(column, transform.scales)
    name = "" if reads_text(semantics) else "query"  # Or it would be read.
    table = ClassTable(_QUERY, (1,), (name,), "class", (None,), columns, (description,))
    return _classes_of(config, semantics, table)


def _embed_names(
    config: ConfigDict, semantics: Semantics, names: Sequence[str]
) -> Vectors:
    """Word vectors of `names`. Raises if the run's own names now get other ones."""
    source, root = config.semantics.attribute_vectors, data_root(config.data)
    phrases = [plain_words(x) for x in (*names, *semantics["class_names"].tolist())]
    vectors, own = np.split(embed_phrases(source, phrases, root), [len(names)])
    if not equal_but_for_rounding(semantics["class_vectors"], own):
        raise InputError(
            f"{source} no longer gives the run's class names the vectors that it was "
            "trained with. Name the earlier one as semantics.attribute_vectors, or "
            "train again in another --workdir."
        )
    if fault := unknown_names(names, vectors):
        raise InputError(fault)
    return vectors


def _by_names(semantics: Semantics) -> bool:
    return any(x.startswith(NAME_DIMENSION) for x in semantics["attribute_names"][:1])


def _titles(semantics: Semantics) -> list[str]:
    """The attribute columns that the run reads."""
    scales, vocabulary, _ = Transform.from_arrays(semantics)
    if scales:
        return list(dict.fromkeys(scales.column.tolist()))
    return [] if vocabulary else semantics["attribute_names"].tolist()


def _check_words(column: Column, scales: Scales) -> None:
    """Raises on a word that shares nothing with those of the run."""
    is_own = scales.column == column.name
    if not any(words := scales.word[is_own].tolist()) or not column.known:
        return
    keys, unknown = set(map(word_key, words)), []
    for phrase in phrases_of(column.known[0].text):
        meaning = meaning_of(phrase)
        if meaning and keys.isdisjoint([*meaning.senses, *meaning.within]):
            unknown.append(phrase)
    # A run of release 0.3.0 knows only its very words.
    if not scales.rule[is_own][0] and (literal := column.meanings(literal=True)[0]):
        unknown = [sense.word for sense in literal.senses.values()]
    problem = f"The run's {column.name} has no value"
    match_names(unknown, words, problem=problem, fix=f"It has {listing(words)}.")
