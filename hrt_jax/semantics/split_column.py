"""Finds the column of a class table that says which classes are unseen.

It is found under any name and despite slips, since as an attribute it would let the
unseen classes train.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

from hrt_jax.errors import InputError
from hrt_jax.semantics.cells import Cell, cell_text, read_cell
from hrt_jax.semantics.names import name_key

_SEEN = ("seen", "train", "training", "trainval", "val", "valid", "validation", "dev")
_UNSEEN = ("unseen", "test", "testing", "heldout", "holdout", "zeroshot", "novel")
IS_UNSEEN = {"": None} | dict.fromkeys(_SEEN, False) | dict.fromkeys(_UNSEEN, True)
"""By a cell's `name_key`. Validation classes are seen, as we draw our own folds."""
# Words that are as likely a trait: a valid name, a novel compound, a peacock's train.
_WEAK = {"valid", "novel", "dev", "train", "training"}
_TITLES = {
    "splits",
    "datasplit",
    "classsplit",
    "zslsplit",
    "traintest",
    "traintestsplit",
}
_TITLES |= {"seenunseen", "seenorunseen", "trainvaltest", "partition"}
_FLAG_TITLES = {x + y for x in ("", "is") for y in (*_SEEN[:3], *_UNSEEN[:5])}
IF_AN_ATTRIBUTE = (
    "If it is an attribute, add a column named `split`, which may be empty."
)


def find_split_column(path: Path, columns: Mapping[str, Sequence[Cell]]) -> str | None:
    for title in columns:
        if name_key(title) == "split":
            return title
    found = [
        title
        for title, cells in columns.items()
        if name_key(title) in _TITLES or _holds_splits(cells)
    ]
    if len(found) > 1:
        raise InputError(
            f"{path}: the columns {' and '.join(found)} each seem to say which classes "
            "are unseen. Name the right one `split`."
        )
    flags = [title for title in columns if name_key(title) in _FLAG_TITLES]
    if flags and not found:
        raise InputError(
            f"{path}: name the column {flags[0]} `split`, and write seen or unseen in "
            f"it. {IF_AN_ATTRIBUTE}"
        )
    return found[0] if found else None


def _holds_splits(cells: Sequence[Cell]) -> bool:
    texts = {cell_text(x) for x in set(cells) if isinstance(x, str)}
    # Numbers are passed over first, as there may be millions.
    words = {name_key(x) for x in texts if not x[:1].isdigit() and len(x) < 30} - {""}
    if not (known := words & IS_UNSEEN.keys()):
        return False
    if len({IS_UNSEEN[word] for word in known}) == 2 or known & {"seen", "unseen"}:
        return True
    filled = [name_key(cell_text(cell)) for cell in cells if read_cell(cell)]
    share = sum(word in known for word in filled) / len(filled)
    return share > 0.5 or bool(known - _WEAK and len(words) <= 3)
