"""The user's columns behind a run's attributes: their values, and which go together."""

import collections
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Float, Int

from hrt_jax.data.class_vectors import NAME_DIMENSION
from hrt_jax.inference.candidates import Candidates
from hrt_jax.inference.new_classes import read_classes, taught_vectors
from hrt_jax.inference.trained_run import TrainedRun
from hrt_jax.io.progress import collected_notes
from hrt_jax.semantics.tables.scales import Scales
from hrt_jax.semantics.tables.transform import Transform
from hrt_jax.semantics.written import NOT_GIVEN, by_name, recovered_cells, written_lines

Pair = Int[np.ndarray, "2"]


class Trait(NamedTuple):
    name: str
    """A column's title, or the name of an attribute that comes from no table."""
    written: tuple[str, str] | None = None
    """Its values in the two classes. None for a direction of a text's vector."""

    @property
    def is_shared(self) -> bool:
        return bool(self.written and self.written[0] == self.written[1])


class Traits:
    """Of the classes `among`, which are the run's or those of the table `classes`."""

    def __init__(self, run: TrainedRun, among: Candidates, classes: str | Path | None):
        semantics, names = run.semantics, run.attribute_names
        self._among, self._own_vectors = among, semantics["class_vectors"]
        self._scales, _, projection = Transform.from_arrays(semantics)
        columns = self._scales.column.tolist() if self._scales else []
        self._kind = "descriptions" if projection else "attributes"
        if names and names[0].startswith(NAME_DIMENSION):
            self._kind = "names"
        self.sources = ["attributes"] * len(columns) + [self._kind] * (
            len(names) - len(columns)
        )
        """Each attribute's."""
        titles = list(dict.fromkeys(columns))
        number_of = {title: number for number, title in enumerate(titles)}
        self._names = titles + names[len(columns) :]
        self.of_attribute = np.array(
            [*map(number_of.get, columns), *range(len(titles), len(self._names))], int
        )
        """Each attribute's trait."""
        self._is_word = np.zeros(len(names), bool)
        if self._scales:
            self._is_word[: len(columns)] = self._scales.word != ""
        self._patterns = _patterns(taught_vectors(semantics))
        self._are_flags = np.isin(self._own_vectors, (0, 1)).all()
        self._own_names = run.class_names
        self._own_cells = by_name(semantics.get("cells", np.array([])))
        self._new_cells: Mapping[str, str] | None = None
        self._keeps_own, self._is_grown = bool(run.blend), bool(run.folder.additions())
        if classes and self._scales:
            self._new_cells = _cells_in(run, classes, self._scales)

    def of(self, pair: Pair) -> list[Trait]:
        """All traits, with their values in these two classes."""
        first, second = map(self._written, pair.tolist())
        values = zip(first, second, strict=True)
        return list(
            itertools.starmap(Trait, itertools.zip_longest(self._names, values))
        )

    def groups(self, pair: Pair) -> list[list[int]]:
        """Attributes that make one reason: of one column, or always found together."""
        # A word that neither class has must not tie its column to another.
        is_absent = self._is_word & (self._among.attributes[pair] <= 0).all(axis=0)
        ties = np.flatnonzero(~is_absent & (self._patterns >= 0))
        count = len(self._names)
        ends = self.of_attribute[ties], count + self._patterns[ties]
        size = count + len(self._patterns)
        graph = scipy.sparse.coo_array((np.ones(len(ties)), ends), (size, size))
        parts = scipy.sparse.csgraph.connected_components(graph, directed=False)[1]
        groups = collections.defaultdict(list)
        for attribute, part in enumerate(parts[self.of_attribute].tolist()):
            groups[part].append(attribute)
        return list(groups.values())

    def _written(self, candidate: int) -> Sequence[str]:
        if not self._scales:
            if self._kind != "attributes":
                return []
            values = self._among.attributes[candidate].tolist()
            flags = {0: "no", 1: "yes"} if self._are_flags else {}
            return [flags.get(x, f"{x:.3g}") for x in values]
        line, label = "", self._among.known_as[candidate]
        if self._new_cells is not None:
            line = self._new_cells.get(self._among.names[candidate], "")
        cells = line.split("\t") if line else [""] * len(set(self._scales.column))
        # In a blend, a new row without attributes keeps those of the run's class.
        is_kept = self._keeps_own and label >= 0 and not any(cells)
        if self._new_cells is None or is_kept:
            vector = self._own_vectors[label]
            if (own := self._own_cells.get(self._own_names[label])) is not None:
                cells = own.split("\t")
            elif vector.any() or not self._is_grown:  # `add` has zeros for no row.
                cells = recovered_cells(self._scales, vector)
        return [cell or NOT_GIVEN for cell in cells]


def _cells_in(
    run: TrainedRun, classes: str | Path, scales: Scales
) -> Mapping[str, str]:
    with collected_notes(quiet=True):  # `candidates` has given them.
        table, _, has_attributes = read_classes(run.config, run.semantics, classes)
    if not has_attributes.any():
        return {}
    row_of = {name: row for row, name in enumerate(table.names)}
    return by_name(written_lines(table, scales, scales.values(table), row_of))


def _patterns(seen: Float[np.ndarray, "seen attr"]) -> Int[np.ndarray, " attr"]:
    """Equal for attributes of which each tells the other in all these classes.

    No model can learn those apart. It is -1 for one that is the same in all.
    """
    found = np.full(seen.shape[1], -1)
    if len(seen) and (varies := np.ptp(seen, axis=0) > 0).any():
        moves = (seen - seen[:1])[:, varies].T.astype(float)
        farthest = np.take_along_axis(moves, np.abs(moves).argmax(1)[:, None], 1)
        shapes = (moves / farthest).round(3) + 0.0
        found[varies] = np.unique(shapes, axis=0, return_inverse=True)[1].ravel()
    return found
