"""Matches names that are spelled differently."""

import collections
import difflib
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence

from hrt_jax.errors import InputError, listing

# Accents, spaces and punctuation. A final sign stays, as in `C++` and `A-`.
_IGNORED = re.compile(
    r"""(?:[\u0300-\u036f\x00-\x1f\u200b-\u200d\ufeff\s_.,'\u2019`"/\\:()]"""
    r"|[-+\u2010-\u2014](?=\W{0,3}\w))+"
)
# Letters whose accent Unicode does not split off.
_PLAIN = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe"}
)


def name_key(name: str) -> str:
    """Equal for names that differ in letter case, accents, spaces and punctuation."""
    plain = unicodedata.normalize("NFKD", name).casefold().translate(_PLAIN)

    def joint(gap: re.Match[str]) -> str:
        around = plain[max(gap.start() - 1, 0) : gap.start()] + plain[gap.end() :][:1]
        return " " if len(around) == 2 and around.isdigit() else ""  # 1_11 is not 11_1.

    return _IGNORED.sub(joint, plain) or plain.strip()


def plain_words(name: str) -> str:
    """`Wing_length (mm)` becomes `wing length`."""
    name = re.sub(r"(?<=.)\(.*?\)", " ", unicodedata.normalize("NFKC", name))
    return " ".join(re.findall(r"[^\W_]+", without_number(name).lower()))


def without_number(name: str) -> str:
    """`001.Auk` becomes `Auk`."""
    return re.sub(r"^\d+\.\s*(?=[^\W\d])", "", name)


def bare_key(name: str) -> str:
    """Also equal for `001.Auk` and `Auk`, and for `007` and `7`."""
    key = name_key(without_number(name))
    return key.lstrip("0") or "0" if key.isdecimal() else key


def matches_of(wanted: Iterable[str], known: Sequence[str]) -> dict[str, int]:
    """The position in `known` of each wanted name that has one."""
    bare = collections.Counter(map(bare_key, known))
    positions = {
        key: index
        for index, name in enumerate(known)
        if bare[key := bare_key(name)] == 1
    } | {name_key(name): index for index, name in enumerate(known)}
    found: dict[int, str] = {}
    for name in wanted:
        index = positions.get(name_key(name), positions.get(bare_key(name)))
        if index is not None and found.setdefault(index, name) != name:
            raise InputError(
                f"{found[index]} and {name} both match {known[index]}. Keep one."
            )
    return {name: index for index, name in found.items()}


def match_names(
    wanted: Collection[str], known: Sequence[str], *, problem: str, fix: str
) -> list[int]:
    """Each wanted name's position in `known`. Raises with all that have none."""
    found = matches_of(wanted, known)
    if unknown := [name for name in wanted if name not in found]:
        raise InputError(f"{problem}: {with_guesses(unknown, known, found)}. {fix}")
    return list(found.values())


def with_guesses(
    unknown: Sequence[str], known: Sequence[str], matched: Mapping[str, int]
) -> str:
    """Lists names, each with the nearest known one that nothing has matched."""
    free = sorted(set(known) - {known[index] for index in matched.values()})

    def with_guess(name: str) -> str:
        guess = difflib.get_close_matches(name, free, n=1)
        return f"{name} (is it {guess[0]}?)" if guess else name

    return listing(map(with_guess, unknown), len(unknown))
