"""What a user asks a run for, as class vectors on the run's scale."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float
from ml_collections import ConfigDict

from hrt_jax.data import data_root
from hrt_jax.data.class_vectors import NAME_DIMENSION, check_class_vectors
from hrt_jax.errors import InputError, listing
from hrt_jax.progress import note
from hrt_jax.semantics.attribute_vectors import embed_phrases
from hrt_jax.semantics.cells import read_cell
from hrt_jax.semantics.columns import Column
from hrt_jax.semantics.names import bare_key, match_names, plain_words
from hrt_jax.semantics.scales import Scales
from hrt_jax.semantics.table import ClassTable, read_class_table
from hrt_jax.semantics.transform import Transform

Semantics = Mapping[str, np.ndarray]
"""A run's semantics.npz."""
Vectors = Float[np.ndarray, "cls attr"]


def read_classes(
    config: ConfigDict, semantics: Semantics, path: str | Path
) -> tuple[ClassTable, Vectors]:
    table = read_class_table(
        Path(os.path.expanduser(path)),
        classes=semantics["class_names"].tolist(),
        attributes=_titles(semantics),
    )
    vectors = _table_vectors(config, semantics, table)
    check_class_vectors(table.names, vectors)
    return table, vectors


def _table_vectors(
    config: ConfigDict, semantics: Semantics, table: ClassTable
) -> Vectors:
    """Columns are matched by name. A benchmark's own attributes are not scaled."""
    if _by_names(semantics):
        return _embed_names(config, table.names)
    transform = Transform.from_arrays(semantics)
    if transform.scales or transform.vocabulary:
        scales, vectors = transform.scales, transform.apply(table)
    else:
        names = semantics["attribute_names"]
        seen = semantics["class_vectors"][~semantics["is_unseen"]]
        blank = np.full(len(names), "")
        scales = Scales(names, blank, blank, seen.min(0), seen.max(0), seen.mean(0))
        vectors = scales.filled(table, quiet=False).astype(np.float32)
    known = set(map(bare_key, _titles(semantics)))
    if unknown := [x.name for x in table.columns if bare_key(x.name) not in known]:
        note(f"{table.path.name}: the run does not use the columns {listing(unknown)}")
    if scales:
        scales.check_magnitude(table)
    return vectors


def known_class(semantics: Semantics, name: str) -> Vectors:
    names = semantics["class_names"].tolist()
    fix = "Describe a new class by --classes, --attribute or --description."
    if _by_names(semantics):
        fix = "For a new name, use --description."
    rows = match_names([name], names, problem="The run has no class", fix=fix)
    return semantics["class_vectors"][rows]


def described_class(
    config: ConfigDict,
    semantics: Semantics,
    attributes: Mapping[str, str],
    description: str,
) -> Vectors:
    """What is left unsaid is unknown."""
    transform = Transform.from_arrays(semantics)
    if description and not attributes and _by_names(semantics):
        return _embed_names(config, [description])
    if _by_names(semantics):
        raise InputError("This run knows classes by their names. Use --description.")
    if description and not transform.vocabulary:
        raise InputError("This run learned from no descriptions. Use --attribute.")
    if (
        transform.vocabulary
        and description
        and not transform.vocabulary.apply([description]).any()
    ):
        raise InputError("No seen class's description has any of these words.")
    titles = _titles(semantics)
    fix = f"It has {listing(titles) or 'none'}."
    positions = match_names(
        attributes, titles, problem="The run has no attribute", fix=fix
    )
    cells = dict(zip(positions, attributes.values(), strict=True))
    place = Path("--attribute")
    columns = tuple(
        Column(title, [read_cell(cells.get(index, ""))], place, [1], {"."})
        for index, title in enumerate(titles)
    )
    if transform.scales:
        for column in columns:
            _check_words(column, transform.scales)
    table = ClassTable(
        place, (1,), ("query",), "class", (None,), columns, (description,)
    )
    return _table_vectors(config, semantics, table)


def _embed_names(config: ConfigDict, names: Sequence[str]) -> Vectors:
    source, root = config.semantics.attribute_vectors, data_root(config.data)
    return embed_phrases(source, list(map(plain_words, names)), root)


def _by_names(semantics: Semantics) -> bool:
    return semantics["attribute_names"][0].startswith(NAME_DIMENSION)


def _titles(semantics: Semantics) -> list[str]:
    """The attribute columns that the run reads."""
    scales, vocabulary, _ = Transform.from_arrays(semantics)
    if scales:
        return list(dict.fromkeys(scales.column.tolist()))
    return [] if vocabulary else semantics["attribute_names"].tolist()


def _check_words(column: Column, scales: Scales) -> None:
    words = scales.word[scales.column == column.name].tolist()
    if any(words) and (given := column.words()[0]):
        problem = f"The run's {column.name} has no value"
        fix = f"It has {listing(words)}."
        match_names(given.values(), words, problem=problem, fix=fix)
