"""Finds the column of a class table that names the classes."""

import itertools
from collections.abc import Collection, Mapping, Sequence

from hrt_jax.semantics.names import bare_key, name_key
from hrt_jax.semantics.tables.cells import Cell, cell_text
from hrt_jax.semantics.tables.name_lists import is_title
from hrt_jax.semantics.tables.roles import is_identifier

_SEARCHED = 100  # Columns, from the left.


def find_name_column(
    columns: Mapping[str, Sequence[Cell]], likely: Collection[str]
) -> tuple[str, str]:
    """Its title, and the reason. `likely` are the names of image folders or a run's."""
    wanted = set(map(bare_key, likely))

    def matches(title: str) -> int:
        return len(wanted & {bare_key(cell_text(x)) for x in set(columns[title])})

    usual = _usual(columns, are_numbers=bool(wanted) and all(map(str.isdigit, wanted)))
    enough = max(min(len(wanted), len(columns[usual])) / 2, 1)
    if wanted and matches(usual) < enough:
        best = max(itertools.islice(columns, _SEARCHED), key=matches)
        if matches(best) >= enough:
            return best, "it matches the images' classes"
    return usual, ""


def _usual(columns: Mapping[str, Sequence[Cell]], *, are_numbers: bool) -> str:
    """`class` if no name repeats in it, or the first that looks like names."""
    unique = [x for x, cells in columns.items() if len(set(cells)) == len(cells)]
    first = next(iter(columns))
    if titled := [title for title in unique if name_key(title) == "class"]:
        return titled[0]
    is_id = is_identifier(first, columns[first])
    if first in unique and (are_numbers or not is_id):
        return first
    worded = [x for x in unique if is_title(x) or "name" in name_key(x)]
    if is_id:  # Then any column of text is likelier.
        worded += [x for x in unique if not any(map(_is_number, columns[x]))]
    return worded[0] if worded else first


def _is_number(cell: Cell) -> bool:
    return cell_text(cell).lstrip("-")[:1].isdigit()
