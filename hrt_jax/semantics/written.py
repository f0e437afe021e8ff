"""Classes' traits as the user wrote them, which explanations quote."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from jaxtyping import Float, Shaped

from hrt_jax.semantics.tables.cells import cell_text, is_dash
from hrt_jax.semantics.tables.roles import FLAG, ORDERED, TICKS
from hrt_jax.semantics.tables.scales import Scales, Values
from hrt_jax.semantics.tables.table import ClassTable

NOT_GIVEN = "not given"
_LONGEST = 80

Lines = Shaped[np.ndarray, " line"]
"""A class's name and its cells, joined by tabs, as UTF-8."""


def written_lines(
    table: ClassTable, scales: Scales, values: Values, row_of: Mapping[str, int]
) -> Lines:
    """Of the columns from which `scales` has read `values`. A blank stays empty."""
    columns = [(own.argmax(), column.cells) for own, column in scales.columns_in(table)]
    firsts = [first for first, _ in columns]
    are_ticks = (scales.rule[firsts] == TICKS).tolist()

    def cells_of(row: int) -> Iterator[str]:
        blanks = np.isnan(values[row, firsts]).tolist()
        for (_, cells), is_blank, is_tick in zip(
            columns, blanks, are_ticks, strict=True
        ):
            text = cell_text(cells[row])[:_LONGEST]
            yield "" if is_blank else "no" if is_tick and is_dash(text) else text

    lines = ("\t".join([name, *cells_of(row)]) for name, row in row_of.items())
    return np.array([line.encode(errors="replace") for line in lines], "S")


def blank_lines(names: Sequence[str], scales: Scales) -> Lines:
    """For classes that have no row."""
    blanks = "\t" * len(set(scales.column.tolist()))
    return np.array([(x + blanks).encode(errors="replace") for x in names], "S")


def by_name(lines: Lines) -> Mapping[str, str]:
    """Each class's cells, still joined."""
    return dict(line.decode().split("\t", 1) for line in lines.tolist())


def recovered_cells(scales: Scales, vector: Float[np.ndarray, " attr"]) -> list[str]:
    """A class's cells as far as its vector tells, for a run that did not keep them."""
    values, cells = scales.unscaled(vector[None, : len(scales.column)])[0], []
    slack = 1e-5 * (scales.high - scales.low)
    is_mean = np.abs(values - scales.mean) < slack
    for title in dict.fromkeys(scales.column.tolist()):
        own = np.flatnonzero(scales.column == title)
        words, rule = scales.word[own], str(scales.rule[own[0]])
        # A blank was filled with the mean. A round one may well have been written.
        mean, is_flag = scales.mean[own[0]], any(words) or rule in (FLAG, TICKS)
        rounded = round(mean) if rule.startswith(ORDERED) else float(f"{mean:.3g}")
        is_round = not is_flag and mean == rounded
        if is_mean[own].all() and not is_round:
            cells.append("")
        elif any(words):
            cells.append(", ".join(words[values[own] > 0.1]) or "another")
        else:
            value = np.round(values[own[0]] / slack[own[0]]) * slack[own[0]]
            cells.append(_number(value, rule, str(scales.unit[own[0]])))
    return cells


def _number(value: float, rule: str, unit: str) -> str:
    if np.isnan(value):
        return "far beyond the other classes"
    if rule in (FLAG, TICKS) and round(value, 3) in (0, 1):
        return "yes" if value > 0.5 else "no"
    if rule.startswith(ORDERED):
        steps = rule.partition(":")[2].split("<")
        return steps[round(value)].strip() if steps[0] else f"step {value:.2g}"
    value = float(f"{value * (100 if unit == '%' else 1):.4g}")
    return f"{value:g} {unit}".replace(" %", "%").strip()
