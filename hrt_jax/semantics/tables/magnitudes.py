"""Checks new classes' numbers for a wrong unit, while allowing true outliers.

A wrong unit shifts a whole column, and a very large or small class a whole row.
"""

from collections.abc import Mapping

import numpy as np
from jaxtyping import Bool

from hrt_jax.errors import InputError, listing
from hrt_jax.io.progress import note
from hrt_jax.semantics.tables.scales import Scales, Values
from hrt_jax.semantics.tables.table import ClassTable

Cells = Bool[np.ndarray, "cls attr"]

# Factors beyond the seen classes' span: for most of a column, and for a single cell.
_COLUMN_OFF, _CELL_OFF = 3.0, 5.0
_SAME_FACTOR = 1.1
_MANY_SHARES = 20


def check_magnitudes(
    table: ClassTable, scales: Scales, trained: Mapping[int, np.ndarray]
) -> None:
    """Raises where bare numbers seem to be on another scale than training's.

    `trained` has the values that training had for some of the table's rows, and NaN
    where those were far out themselves.
    """
    values = scales.values(table)
    is_bare = (scales.word == "") & (scales.unit == "")
    sizes = np.where(is_bare & ~scales.is_certain(table), np.abs(values), np.nan)
    sizes[sizes == 0] = np.nan  # Zero is the same in any unit.
    doubted = _shares_off(sizes, scales, is_bare)
    doubted |= _rescaled(sizes, trained)
    # Among many percentages, such as CUB's, any class has some that are far out.
    is_share = is_bare & (scales.low >= 0) & (scales.high <= 100)
    if np.sum(is_share & (scales.low == 0) & (scales.high != 1)) > _MANY_SHARES:
        sizes[:, is_share] = np.nan
    doubted |= _measurements_off(sizes, values, scales)
    for row, own in trained.items():
        doubted[row] &= ~np.isclose(values[row], own, 1e-3) & ~np.isnan(own)
    if doubted.any():
        attribute = doubted.sum(axis=0).argmax()
        rows = np.flatnonzero(doubted[:, attribute])
        number = f"{values[rows[0], attribute]:g}"
        raise InputError(
            f"{table.path}, column {scales.column[attribute]}: the seen classes have "
            f"{scales.low[attribute]:g} to {scales.high[attribute]:g}, but "
            f"{table.mention(rows[0])} has {number}"
            + (f", and {len(rows) - 1:,} more are as far off" * (len(rows) > 1))
            + ". If that is another unit, or fractions for percentages, convert it to "
            f"training's. If it is right, confirm it by writing {number}! in its place."
        )
    beyond = _beyond(sizes, scales)
    if len(far := np.flatnonzero((np.abs(beyond) > np.log(_CELL_OFF)).any(axis=1))):
        names = listing(map(table.mention, far), len(far))
        note(f"{table.path.name}: these lie far outside the seen classes: {names}")


def _shares_off(sizes: Values, scales: Scales, is_bare: np.ndarray) -> Cells:
    """Marks cells with fractions where training had percentages, or the reverse."""
    top = np.maximum(np.abs(scales.low), np.abs(scales.high)) * is_bare
    fractions, percentages = top == 1, (top > 10) & (top.max() <= 100)
    too_large = fractions & (sizes > 10) & (fractions.sum() >= 3)
    too_small = percentages & (sizes <= 1) & (percentages.sum() >= 3)
    return too_large | too_small & ~(sizes[:, percentages] > 1).any()


def _rescaled(sizes: Values, trained: Mapping[int, np.ndarray]) -> Cells:
    """Marks columns in which the trained classes have changed by one common factor."""
    if len(trained) < 2:
        return np.zeros(sizes.shape, bool)
    before = np.ma.masked_equal(np.nan_to_num(np.abs(list(trained.values()))), 0)
    factors = np.ma.masked_invalid(sizes[list(trained)]) / before
    typical = np.ma.median(factors, axis=0)
    agreeing = (np.abs(np.ma.log(factors / typical)) < np.log(_SAME_FACTOR)).sum(axis=0)
    is_changed = np.abs(np.ma.log(typical)) > np.log(1.5)
    is_rescaled = is_changed & (agreeing > np.maximum(factors.count(axis=0) / 2, 1))
    return is_rescaled.filled(False) & ~np.isnan(sizes)


def _measurements_off(sizes: Values, values: Values, scales: Scales) -> Cells:
    beyond, is_given = _beyond(sizes, scales), ~np.isnan(sizes)
    # Numbers with a unit, or confirmed, show how large the class is too.
    is_size = (scales.word == "") & (scales.low > 0) & (values > 0)
    in_columns, in_cells = np.zeros((2, *sizes.shape), bool)
    for side in (1, -1):
        is_off = side * beyond > np.log(_COLUMN_OFF)
        is_off &= 2 * is_off.sum(axis=0) > is_given.sum(axis=0)
        is_giant = _grows_in_proportion(np.where(is_size, values, np.nan), scales, side)
        if np.count_nonzero(is_off.any(axis=1)) == 1:  # Several are likelier a unit.
            is_off[is_giant] = False
        in_columns |= is_off
        can_compare = ~is_giant & (is_size.sum(axis=1) > 1)
        in_cells |= (side * beyond > np.log(_CELL_OFF)) & can_compare[:, None]
    return in_columns | in_cells


def _grows_in_proportion(
    sizes: Values, scales: Scales, side: int
) -> Bool[np.ndarray, " cls"]:
    """Whether two or more sizes are beyond the span as a giant's are, or a dwarf's.

    They then differ by more than one factor, as a mass grows faster than a length, and
    by no more than a fourth power.
    """
    is_beyond = side * _beyond(sizes, scales) > 0
    growth = np.ma.array(side * np.ma.log(sizes / scales.mean), mask=~is_beyond)
    least, most = growth.min(axis=1), growth.max(axis=1)
    return ((most > least + np.log(2)) & (most <= 4 * least)).filled(False)


def _beyond(sizes: Values, scales: Scales) -> Values:
    """The log ratio of each size to the nearest end of the seen range; 0 inside it."""
    # A span that holds 0 has no lower end, and says little of its upper one.
    is_positive = scales.low > 0
    low = np.where(is_positive, scales.low, 0)
    high = np.maximum(np.abs(scales.low), np.abs(scales.high))
    inside = sizes.clip(low, np.where(is_positive, high, 3 * high))
    with np.errstate(divide="ignore"):
        return np.nan_to_num(np.log(sizes / inside), posinf=0)
