"""Brings tables of other layouts to one header and a row for each class."""

import collections
import itertools
from collections.abc import Collection
from pathlib import Path

from hrt_jax.errors import listing
from hrt_jax.io.progress import note
from hrt_jax.semantics.names import bare_key, name_key
from hrt_jax.semantics.tables.cells import Cell, cell_text, is_dash, read_cell
from hrt_jax.semantics.tables.lines import Line
from hrt_jax.semantics.tables.name_lists import is_title
from hrt_jax.semantics.tables.roles import split_title

_TRAIT_TITLES = {"attribute", "trait", "feature", "character", "property", "variable"}
_TRAIT_TITLES |= {x + y for x in _TRAIT_TITLES for y in ("s", "name")}
_UNIT_TITLES = {"unit", "units"}
_ABOUT_TRAITS = _UNIT_TITLES | {"group", "category", "type"}
_BETWEEN = " ; "
_VALUE_TITLES = {"value", "values", "traitvalue", "attributevalue", "state"}


def with_one_header(lines: list[Line], start: int) -> list[Line]:
    """From the header at `start` on. Titles in two rows join, as in `wing colour`."""
    header, *rows = lines[start:]
    first = next(x for x, cell in enumerate(header.cells) if cell != "")
    below = rows[0].cells if rows else []
    entries = filter(None, map(read_cell, below))
    is_titles = below[first : first + 1] == [""] and not any(
        x.readings for x in entries
    )
    if is_titles and _lacks_titles(header, below):
        return [_joined(header, rows[0]), *rows[1:]]
    if start and lines[start - 1].filled > 1 and _repeats(header):
        return [_joined(lines[start - 1], header), *rows]
    # Joined or printed tables repeat their header.
    return [header, *(row for row in rows if row.cells != header.cells)]


def by_class(
    path: Path, lines: list[Line], names: Collection[str], attributes: Collection[str]
) -> list[Line]:
    """Turns a transposed table, and spreads a long one."""
    header, *rows = lines
    if any(len(row.cells) != len(header.cells) for row in rows):
        return lines
    keys = [name_key(cell_text(cell)) for cell in header.cells]
    traits = [x for x, key in enumerate(keys) if key in _TRAIT_TITLES]
    values = [x for x, key in enumerate(keys) if key in _VALUE_TITLES]
    is_long = len(traits) == len(values) == 1 and len(set(keys) - _UNIT_TITLES) > 2
    if is_long and (spread := _spread(path, lines, keys, traits[0], values[0])):
        note(f"{path.name} is a long table. Messages give each class's first row")
        return spread
    if _is_transposed(lines, names, attributes):
        note(f"{path.name} is transposed. Messages count its columns as rows")
        return _turned(lines)
    return lines


def _is_transposed(
    lines: list[Line], names: Collection[str], attributes: Collection[str]
) -> bool:
    """Whether known classes are in the header, or attributes in the first column."""
    corner, *across = (bare_key(cell_text(cell)) for cell in lines[0].cells)
    down = {bare_key(cell_text(line.cells[0])) for line in lines[1:]}
    classes, traits = set(map(bare_key, names)), set(map(bare_key, attributes))
    if classes & down or traits & {*across}:
        return False
    is_named = len(classes & {*across}) >= max(2, min(len(classes), len(across)) / 2)
    is_titled = corner.removesuffix("s") in ("attribute", "trait")
    return is_named or is_titled or 2 * len(traits & down) > len(traits)


def _lacks_titles(header: Line, below: list[Cell]) -> bool:
    pairs = itertools.zip_longest(header.cells, below, fillvalue="")
    return _repeats(header) or any(x == "" and y != "" for x, y in pairs)


def _repeats(header: Line) -> bool:
    return len(set(header.cells) - {""}) < header.filled


def _joined(upper: Line, lower: Line) -> Line:
    """A group's title holds for the columns up to the next one."""
    titles: list[Cell] = []
    group = ""
    for above, own in itertools.zip_longest(upper.cells, lower.cells, fillvalue=""):
        group = cell_text(above) or (group if own != "" else "")
        titles.append(f"{group} {cell_text(own)}".strip())
    return Line(lower.number, titles)


def _turned(lines: list[Line]) -> list[Line]:
    """Columns that group the traits, or give their units, are no classes."""
    columns = zip(*(line.cells for line in lines), strict=True)
    header, *rows = (Line(x, list(cells)) for x, cells in enumerate(columns, 1))
    titles = list(map(cell_text, header.cells))
    while rows and (key := name_key(cell_text(rows[0].cells[0]))) in _ABOUT_TRAITS:
        units = map(_known_text, rows.pop(0).cells)
        if key in _UNIT_TITLES:
            titles = [
                f"{x} ({y})" if y else x for x, y in zip(titles, units, strict=True)
            ]
    return [Line(1, ["class", *titles[1:]]), *(row for row in rows if row.filled)]


def _spread(
    path: Path, lines: list[Line], keys: list[str], trait: int, value: int
) -> list[Line] | None:
    """A column for each trait. None if no class has a second row."""
    header, *rows = lines
    units = [x for x, key in enumerate(keys) if key in _UNIT_TITLES]
    others = [x for x in range(len(keys)) if x not in (trait, value, *units)]

    def fit(column: int) -> tuple[bool, ...]:
        title, role = split_title(cell_text(header.cells[column]))
        pairs = {(row.cells[column], row.cells[trait]) for row in rows}
        repeats = len({row.cells[column] for row in rows}) < len(rows)
        return role == "name", repeats, is_title(title), len(pairs) == len(rows)

    name, members = max(others, key=fit), collections.defaultdict(list)
    for row in rows:
        members[row.cells[name]].append(row)
    if len(members) == len(rows):
        return None

    def values(own: list[Line], column: int) -> str:
        texts = (cell_text(row.cells[column]) for row in own)
        return _BETWEEN.join(filter(None, dict.fromkeys(texts)))

    # A split that differs within a class stays, and is then refused.
    kept = [name] + [
        column
        for column in others
        if column != name
        and (
            "split" in keys[column]
            or all(_BETWEEN not in values(x, column) for x in members.values())
        )
    ]
    if dropped := listing(cell_text(header.cells[x]) for x in others if x not in kept):
        note(f"{path.name}: skipping columns that differ within a class: {dropped}")
    titles = list(dict.fromkeys(row.cells[trait] for row in rows))

    def cells_of(own: list[Line]) -> list[Cell]:
        given = collections.defaultdict[Cell, dict[str, None]](dict)
        for _, cells in own:
            if entry := read_cell(cells[value]):
                is_bare = entry.readings and not (entry.unit or entry.is_flag)
                unit = [_known_text(cells[x]) for x in units if is_bare]
                given[cells[trait]][" ".join([entry.text, *unit]).strip()] = None
        return [
            *(values(own, x) for x in kept),
            *(_BETWEEN.join(given[x]) for x in titles),
        ]

    first = Line(header.number, [header.cells[x] for x in kept] + titles)
    return [first, *(Line(own[0].number, cells_of(own)) for own in members.values())]


def _known_text(cell: Cell) -> str:
    entry = read_cell(cell)
    return entry.text if entry and not is_dash(entry.text) else ""
