"""Words that lie on a scale, such as `small`, `large` and `very large`."""

import re
from collections.abc import Iterable, Mapping

import numpy as np

from hrt_jax.semantics.tables.words import DEGREES, phrases_of, tokens_of, word_key

_MIDDLE = ("medium", "moderate", "average", "intermediate", "mid", "middle", "normal")
_LADDERS = [
    dict.fromkeys(_MIDDLE, 0) | ends
    for ends in (
        {"tiny": -3, "small": -1, "large": 1, "big": 1, "huge": 3, "giant": 3},
        {"short": -1, "long": 1, "tall": 1},
        {"low": -1, "high": 1},
        {"narrow": -1, "wide": 1, "broad": 1},
        {"thin": -1, "thick": 1},
        {"light": -1, "heavy": 1},
        {"slow": -1, "fast": 1},
        {"weak": -1, "strong": 1},
        {"shallow": -1, "deep": 1},
        {"soft": -1, "hard": 1},
        {"rare": -1, "common": 1},
    )
]
_FILLERS = {"size", "sized"}


def position_of(text: str, order: str) -> float | None:
    """On `order`, such as `egg < chick < adult`, or if it is empty on a usual scale.

    Several words give their mean. None if one of them is not on the scale.
    """
    if not order:
        found = (_on_ladder(text, ladder) for ladder in _LADDERS)
        return next((x for x in found if x is not None), None)
    steps = {word_key(word.strip()): x for x, word in enumerate(order.split("<"))}
    keys = (
        [key] if (key := word_key(text)) in steps else map(word_key, phrases_of(text))
    )
    places = [steps.get(key, np.nan) for key in keys]
    return None if not places or np.isnan(places).any() else float(np.mean(places))


def share_a_scale(texts: Iterable[str]) -> bool:
    texts = list(texts)
    return any(all(_on_ladder(x, y) is not None for x in texts) for y in _LADDERS)


def is_graded(text: str) -> bool:
    """Whether it lies beyond or between plain words, as `small to medium` does."""
    return any(len(_steps(part)) > 1 for part in re.split("[,;|/]", _bare(text)))


def _on_ladder(text: str, ladder: Mapping[str, int]) -> float | None:
    places, factor = [], 1.0
    for token in (x for phrase in phrases_of(_bare(text)) for x in _steps(phrase)):
        if token in DEGREES:  # `very large` is as far from `large` as `medium` is.
            factor *= max(2 * DEGREES[token] - 1, 0.5)
        elif token in ladder:
            places.append(factor * ladder[token])
            factor = 1.0
        else:
            return None
    return float(np.mean(places)) if places else None


def _steps(phrase: str) -> list[str]:
    return [token for token in tokens_of(phrase) if token not in _FILLERS]


def _bare(text: str) -> str:
    """Without a remark, as in `small (5 - 9 in)`."""
    return re.sub(r"(?<=\w)[\s_]*\([^()]*\)$", "", text)
