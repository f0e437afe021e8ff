"""What the words in a cell mean, so that `bright red` shares with `red`."""

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from hrt_jax.semantics.names import name_key
from hrt_jax.semantics.tables.cells import is_dash, read_cell

_BETWEEN = re.compile(r"[,;|/&]|\s(?:and|with|to|\+)\s", re.I)
_OR = re.compile(r"\sor\s", re.I)
_TOKEN = re.compile(r"[^\W_]+")
_SPELLINGS = {"gray": "grey", "colour": "color", "coloured": "colored"}
_SPELLINGS |= {"ochre": "ocher", "fibre": "fiber", "centre": "center"}
_COLOURS = {"black", "white", "grey", "brown", "red", "orange", "yellow", "green"}
_COLOURS |= {"blue", "purple", "violet", "pink", "olive"}
_TINTS = {
    f"{'redd' if colour == 'red' else colour.rstrip('e')}ish": colour
    for colour in _COLOURS
} | {"grayish": "grey", "blueish": "blue"}
_NEGATIONS = {"no", "not", "non", "never", "without", "lacking", "lacks", "lack"}
_DENIALS = {"free", "less", "absent", "missing", "none"}  # These follow what they deny.
# How much of the next word each of these leaves.
DEGREES = dict.fromkeys(["very", "extra", "really"], 1.5) | {"extremely": 2.0}
DEGREES |= dict.fromkeys(["slightly", "somewhat", "fairly", "rather", "faintly"], 0.5)
_SHADES = {"bright", "dark", "pale", "light", "deep", "dull", "vivid", "glossy"}
_SHADES |= {"mostly", "mainly", "usually", "often"}
_LONGEST = 8  # Words of a phrase in which shorter phrases are sought.


class Sense(NamedTuple):
    word: str
    weight: float = 1.0


class Meaning(NamedTuple):
    """Of one cell. Both parts are keyed by `word_key`."""

    senses: dict[str, Sense]
    """Its phrases, and their cores and colours. Each can become an attribute."""
    within: frozenset[str]
    """The runs of words in its phrases, which count where they are attributes."""

    def weight(self, key: str) -> float:
        return self.senses[key].weight if key in self.senses else key in self.within


def phrases_of(text: str) -> list[str]:
    """`[red, blue]` and `red and blue` are two phrases."""
    if re.fullmatch(r"\[.*\]|\{.*\}|\([^()]*\)", text, re.S):
        text = re.sub(r"""(?<!\w)['"]|['"](?!\w)""", "", text[1:-1])
    parts = (
        " ".join(phrase.split())
        for part in _BETWEEN.split(text)
        # `not red or blue` denies both.
        for phrase in (
            _OR.split(part) if _NEGATIONS.isdisjoint(tokens_of(part)) else [part]
        )
    )
    return [x for x in parts if read_cell(x) and not is_dash(x)]


def tokens_of(phrase: str) -> list[str]:
    return [_SPELLINGS.get(x, x) for x in _TOKEN.findall(phrase.casefold())]


def word_key(phrase: str) -> str:
    """As `name_key`, and equal for British and American spellings."""
    if re.match(r"-\d", phrase):  # `name_key` would drop the sign.
        return phrase
    return name_key(_TOKEN.sub(lambda x: _SPELLINGS.get(x[0].lower(), x[0]), phrase))


@functools.lru_cache(maxsize=1 << 16)
def meaning_of(text: str) -> Meaning | None:
    """None if the text holds no word."""
    senses: dict[str, Sense] = {}
    within = set()
    for phrase in phrases_of(text):
        tokens = tokens_of(phrase)
        stop = next((i for i, x in enumerate(tokens) if x in _NEGATIONS), len(tokens))
        affirmed = tokens[:stop] if _DENIALS.isdisjoint(tokens[1:]) else []
        for sense in (Sense(phrase), *_implied(affirmed)):
            senses.setdefault(word_key(sense.word), sense)
        if 1 < len(tokens) <= _LONGEST:
            ends = range(len(affirmed) + 1)
            within |= {
                name_key(" ".join(affirmed[x:y])) for y in ends for x in range(y)
            }
    return Meaning(senses, frozenset(within)) if senses else None


def literal_meaning(text: str) -> Meaning | None:
    """As release 0.3.0 read a cell, which its runs still do: each phrase is itself."""
    parts = (" ".join(part.split()) for part in re.split(r"[,;|/]", text))
    senses = {name_key(part): Sense(part) for part in parts if part}
    return Meaning(senses, frozenset()) if senses else None


def _implied(tokens: list[str]) -> Iterator[Sense]:
    """`very pale grey` implies `grey`, and `yellowish green` both its colours."""
    core, weight = tokens, 1.0
    while len(core) > 1 and (core[0] in DEGREES or core[0] in _SHADES):
        # In `very pale grey`, it is the paleness that is great.
        core, weight = core[1:], DEGREES.get(core[0], 1.0)
    if core != tokens:
        yield Sense(" ".join(core), weight)
    colours = (_TINTS.get(token, token) for token in tokens)
    yield from (Sense(colour) for colour in colours if colour in _COLOURS)
