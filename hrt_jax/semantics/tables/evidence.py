"""Finds the rows of a class table that a model would not understand.

Such a class would get the seen classes' mean vector, and win for any strange photo.
"""

import re
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool

from hrt_jax.errors import listing
from hrt_jax.semantics.descriptions import Vocabulary
from hrt_jax.semantics.tables.cells import read_cell
from hrt_jax.semantics.tables.scales import Scales
from hrt_jax.semantics.tables.table import ClassTable


def unusable_rows(
    table: ClassTable,
    rows: Sequence[int],
    is_seen: Bool[np.ndarray, " row"],
    scales: Scales | None,
    vocabulary: Vocabulary | None,
) -> str:
    """An error message that lists the uninformative ones of `rows`; empty if none."""
    texts = table.descriptions or [""] * len(table.names)
    is_described = np.array([bool(re.search(r"\w", x) and read_cell(x)) for x in texts])
    is_read = np.zeros(len(texts), bool)
    if vocabulary:
        # A seen class has taught its own words, however plain they are.
        is_read = is_described & (is_seen | vocabulary.understands(texts))
        if_unread = (
            "no telling word of these descriptions is in a seen class's. Reword them "
            "as the seen classes are described, or leave them out"
        )
    else:
        is_described &= len({texts[row] for row in rows}) > 1
        if_unread = (
            "these classes have a description, but two seen classes need different "
            "ones before any can be used. Describe the seen classes too, or fill in "
            "the attributes and rename that column to `notes`"
        )
    has_value = scales.has_value(table) if scales else np.zeros(len(texts), bool)
    faults = {
        if_unread: is_described & ~is_read,
        (
            "these classes have no value in any column that tells seen classes apart, "
            "and no description. Fill some in, or delete the rows"
        ): ~has_value & ~is_read & ~is_described,
    }
    return "\n".join(
        f"{table.path}: {fault}: {listing(map(table.mention, found), len(found))}."
        for fault, applies in faults.items()
        if (found := [row for row in rows if applies[row]])
    )
