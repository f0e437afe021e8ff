"""What each column of a class table is taken for, and how the user overrules that."""

import collections
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hrt_jax.errors import InputError, listing
from hrt_jax.semantics.tables.cells import Cell, cell_text, is_date
from hrt_jax.semantics.tables.columns import MARKS, Column
from hrt_jax.semantics.tables.orders import is_graded, share_a_scale
from hrt_jax.semantics.tables.words import Meaning, phrases_of

# How a column's cells become numbers. A run stores these names.
NUMBER, EXACT, FLAG, TICKS, WORDS, ORDERED = (
    "number",
    "exact number",
    "yes/no",
    "blank=no",
    "words",
    "ordered",
)
SKIP = "skip"
KINDS = {NUMBER: "number", EXACT: "number", FLAG: "yes or no", TICKS: "yes or no"}
KINDS |= {WORDS: "words", ORDERED: "ordered words", SKIP: "skipped"}
HOW_TO_OVERRULE = (
    "To overrule a role, end the column's title with [name], [split], [description], "
    "[number], [yes/no], [blank=no], [words], [ordered], [ordered: egg < chick < hen] "
    "or [skip]."
)

_STATED = re.compile(
    r"(.*?)\s*\[\s*(name|split|description|number|yes/no|blank ?= ?no|words|skip"
    r"|ordered(?: ?:[^\[\]]*)?)\s*\]",
    re.I,
)
_REMARKS = {"note", "notes", "remark", "remarks", "comment", "comments"}
_ROW_NUMBERS = {"index", "idx", "no", "nr", "row", "sequence", "unnamed"}
_LABEL_WORDS = {"name", "names", "latin", "scientific", "binomial", "url", "link"}
_LABEL_WORDS |= {"file", "filename", "image", "photo", "synonym"}
_ROUGH_NUMBER = re.compile(r"(about|around|approx|ca|over|under|up to)?\W{0,3}\d", re.I)
_MANY = 20  # So many values that never repeat, or count up, are no trait.


class Role(NamedTuple):
    """A column as `check` and the report show it."""

    column: str
    kind: str
    """`class name`, `split`, `description`, one of `KINDS`' values, or `unclear`."""
    unit: str = ""
    why: str = ""
    examples: Sequence[str] = ()


def roles_in_brief(roles: Sequence[Role]) -> Iterator[str]:
    """A line for each kind of column."""
    by_kind = collections.defaultdict(list)
    for column, kind, unit, why, _ in roles:
        remark = "; ".join(filter(None, [unit, why.partition(";")[0]]))
        is_telling = remark and not why.startswith("with ")
        by_kind[kind].append(f"{column} ({remark})" if is_telling else column)
    for kind, columns in by_kind.items():
        yield f"{kind.capitalize()}: {listing(columns)}"
    if roles:
        yield "`check` shows how the cells are read, and how to overrule a role"


def split_title(title: str) -> tuple[str, str]:
    """`Mass [skip]` gives `Mass` and `skip`. The role is empty if none is stated."""
    if not (found := _STATED.fullmatch(title)):
        return title, ""
    role, colon, order = found[2].partition(":")
    return found[1], role.lower().replace(" ", "") + colon + order.strip()


def is_identifier(title: str, cells: Sequence[Cell]) -> bool:
    """`#` is one, as are `PlantID` above codes and `index` above 1, 2, 3."""
    words = _title_words(title)
    if title.strip() == "#" or words in (["id"], ["uuid"], ["classid"]):
        return True
    has_id = "id" in (*words[:1], *words[-1:])
    if not has_id and not set(words) <= _ROW_NUMBERS:
        return False
    texts = [cell_text(cell) for cell in cells if cell != ""]
    are_whole, differ = all(map(str.isdecimal, texts)), len(set(texts)) == len(texts)
    if not has_id:
        return are_whole and differ
    are_codes = differ and all(re.fullmatch(r"[\w:-]*\d[\w:-]*", x) for x in texts)
    return are_codes or (are_whole and not set(texts) <= {"0", "1"})


def is_remark(title: str) -> bool:
    return "".join(_title_words(title)) in _REMARKS


def why_set_aside(column: Column) -> str:
    """Why its title marks it as no attribute. Empty if it does not."""
    if column.stated:
        return "its title says [skip]" if column.stated == SKIP else ""
    if is_remark(column.name):
        return "remarks"
    return "it numbers the rows" if is_identifier(column.name, column.cells) else ""


def rule_of(column: Column, has_cells: np.ndarray) -> tuple[str, str]:
    """How to read a column, and any reason. Raises if there are two fair readings.

    `has_cells` marks the rows that have more than a name.
    """
    if why := why_set_aside(column):
        return SKIP, why
    if column.stated:
        return EXACT if column.stated == NUMBER else column.stated, "its title says so"
    texts = {entry.text for entry in column.known}
    if not texts:
        return SKIP, "it is empty"
    is_numeric = all(
        x.by_point is not None or x.by_comma is not None for x in column.known
    )
    if not is_numeric and 2 * sum(map(is_date, texts)) > len(texts):
        return SKIP, "dates"
    if "++" in texts and texts <= {"+", "++", "+++", "++++"}:
        return f"{ORDERED}:- < + < ++ < +++ < ++++", ""
    if len(texts) <= 8 and (rule := _flag_rule(column, has_cells)):
        return rule, "an empty cell is no" * (rule == TICKS)
    if not is_numeric and _holds_words(column):
        return _word_rule(column, texts)
    values, _ = column.numbers
    if len(values) >= _MANY and (np.diff(values) == 1).all():
        return SKIP, "it numbers the rows"
    column.require_clear_codes()
    codes = dict.fromkeys(f"{x:g}" for x in values[column.is_code()])
    return NUMBER, (codes and f"{' and '.join(codes)} is taken for unknown") or ""


def is_free_text(meanings: Sequence[Meaning | None]) -> bool:
    """Whether few values share anything, and they are very many or mostly phrases."""
    given = [x.senses for x in meanings if x]
    counts = collections.Counter(key for senses in given for key in senses)
    lone = [senses for senses in given if all(counts[key] == 1 for key in senses)]
    words = [sense.word for senses in lone for sense in senses.values()]
    are_phrases = 2 * sum(" " in word for word in words) > len(words)
    return len(lone) >= 0.8 * len(given) and (are_phrases or len(words) > _MANY)


def _flag_rule(column: Column, has_cells: np.ndarray) -> str:
    """FLAG or TICKS for a column of yes and no, and otherwise nothing."""
    answers = [
        1 if x.text.casefold() in MARKS else x.by_point for x in set(column.known)
    ]
    if not set(answers) <= {0, 1} or any(entry.unit for entry in column.known):
        return ""
    if 0 not in answers:
        return TICKS
    is_blank = has_cells & [cell == "" for cell in column.cells]
    if is_blank.any() and all(x.readings and not x.is_flag for x in column.known):
        raise InputError(
            f"{column.path}, column {column.name}: beside 1 and 0, an empty cell (as "
            f"in row {column.rows[is_blank.argmax()]}) may mean no, or unknown. For "
            f"no, write 0 or {column.retitled(TICKS)}. For unknown, write ? or title "
            f"it `{column.name} [{FLAG}]`."
        )
    return FLAG


def _holds_words(column: Column) -> bool:
    """Whether the column is categorical, and not numbers with a few typos."""
    known = column.known
    if all(len(x.text) == 1 and x.text.isalpha() for x in known):  # `n` may be brown.
        return True
    numbers = [x for x in known if x.readings and not x.is_flag]
    return (
        all(number.unit for number in numbers)  # `4wd` can be a word.
        and 2 * sum(bool(_ROUGH_NUMBER.match(x.text)) for x in known) < len(known)
        and len({x.by_point for x in known if x.is_flag}) < 2
    )


def _word_rule(column: Column, texts: set[str]) -> tuple[str, str]:
    is_label = not _LABEL_WORDS.isdisjoint(_title_words(column.name)[-1:])
    if is_label and len(texts) == len(column.known):
        return SKIP, "another name for each class"
    if not share_a_scale(texts) or not all(map(phrases_of, texts)):
        return WORDS, ""
    if any(map(is_graded, texts)):
        return ORDERED, ""
    return WORDS, "with [ordered], they would be one scale"


def _title_words(title: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title).casefold()
    return re.findall(r"[^\W\d_]+", spaced)
