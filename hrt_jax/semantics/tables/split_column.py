"""Finds the column of a class table that says which classes are unseen.

It is found under any name and despite slips, since as an attribute it would let the
unseen classes train.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from hrt_jax.errors import InputError
from hrt_jax.semantics.names import name_key
from hrt_jax.semantics.tables.cells import Cell, cell_text, read_cell

_SEEN = (
    "seen",
    "train",
    "training",
    "trainval",
    "val",
    "valid",
    "validation",
    "dev",
    "base",
)
_UNSEEN = ("unseen", "test", "testing", "heldout", "holdout", "zeroshot", "novel")
IS_UNSEEN = {"": None} | dict.fromkeys(_SEEN, False) | dict.fromkeys(_UNSEEN, True)
"""Keyed by a cell's `name_key`. Validation classes count as seen: we draw folds."""
IF_AN_ATTRIBUTE = "If it is an attribute, end its title with [words] or [yes/no]."

# Alone these are as likely a trait: a valid name, a novel compound, a leaf's base.
_WEAK = {"valid", "novel", "dev", "base"}
_TITLE_WORDS = {"split", "splits", "datasplit", "partition", "zsl", "gzsl", "isunseen"}
_TITLE_WORDS |= {"seen", "isseen", "unseen", "heldout", "holdout", "zeroshot"}
_TITLE_FILLERS = {"is", "in", "or", "for", "used", "class", "classes", "data", "set"}
_TITLE_FILLERS |= {"type", "name", "flag", "ps", "ss", "proposed", "standard"}


def find_split_column(path: Path, columns: Mapping[str, Sequence[Cell]]) -> str | None:
    if title := _titled_split(columns):
        return title
    found = [title for title, cells in columns.items() if _holds_splits(cells)]
    if len(found) > 1:
        raise InputError(
            f"{path}: the columns {' and '.join(found)} each seem to say which classes "
            "are unseen. Name the right one `split`."
        )
    for title, cells in columns.items():
        if not found and _is_named_like_a_split(title, cells):
            raise InputError(
                f"{path}: name the column {title} `split`, and write seen or unseen in "
                f"it. {IF_AN_ATTRIBUTE}"
            )
    return found[0] if found else None


def split_column_of_format_2(columns: Mapping[str, Sequence[Cell]]) -> str | None:
    """The split column as run formats 1 and 2 chose it, to reload such runs."""
    words = {"", "seen", "unseen", "train", "test"}
    clean = (
        title
        for title, cells in columns.items()
        if any(cells) and all(name_key(cell_text(x)) in words for x in cells)
    )
    return _titled_split(columns) or next(clean, None)


def _titled_split(titles: Iterable[str]) -> str | None:
    return next((title for title in titles if name_key(title) == "split"), None)


def _holds_splits(cells: Sequence[Cell]) -> bool:
    texts = {x for x in set(cells) if isinstance(x, str)}
    # Numbers are passed over first, as there may be millions.
    words = {name_key(x) for x in texts if not x[:1].isdigit() and len(x) < 30} - {""}
    known = words & IS_UNSEEN.keys()
    if len({IS_UNSEEN[word] for word in known}) == 2 or words == {"known", "unknown"}:
        return True
    if not known - _WEAK:
        return False
    filled = [name_key(cell_text(cell)) for cell in cells if read_cell(cell)]
    is_mostly_known = 2 * sum(word in known for word in filled) > len(filled)
    # A train may be one vehicle among others.
    is_telling = bool(known - _WEAK - {"train", "training"}) and len(words) <= 3
    return is_mostly_known or is_telling or "unseen" in known


def _is_named_like_a_split(title: str, cells: Sequence[Cell]) -> bool:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title).casefold()
    words = [x for x in re.findall(r"[^\W\d_]+", spaced) if x not in _TITLE_FILLERS]
    names = {"".join(words)} if "".join(words) in _TITLE_WORDS else set(words)
    if not names or not names <= _TITLE_WORDS | IS_UNSEEN.keys():
        return False
    # `Training` may be easy or hard, so such a title counts only above yes and no.
    entries = filter(None, map(read_cell, cells))
    are_flags = all(x.readings.get(".") in (0, 1) or len(x.text) == 1 for x in entries)
    return any(cells) and (are_flags or bool(names & _TITLE_WORDS))
