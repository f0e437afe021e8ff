"""Predictions as lines of a table, of JSON or of CSV."""

import csv
import io
import json
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from hrt_jax.errors import printable

if TYPE_CHECKING:
    from hrt_jax.inference.predict import Prediction

_FORMULA_STARTS = ("=", "+", "-", "@")


def as_table(predictions: Iterable["Prediction"]) -> Iterator[str]:
    for found in predictions:
        yield printable(str(found.image)) + " (adapted)" * found.adapted
        if found.is_stranger:
            yield f"  Probably none of these ({found.unknown:.0%}). If it is one:"
        for name, share in zip(found.classes, found.probabilities, strict=True):
            yield f"  {share:>6.1%}  {printable(name)}"


def as_json(predictions: Iterable["Prediction"]) -> Iterator[str]:
    for found in predictions:
        pairs = zip(found.classes, found.probabilities, strict=True)
        line = {
            "image": str(found.image),
            "predictions": [{"class": x, "probability": y} for x, y in pairs],
            "unknown": found.unknown,
        }
        yield json.dumps(line | ({"adapted": True} if found.adapted else {}))


def as_csv(predictions: Iterable["Prediction"]) -> Iterator[str]:
    for number, found in enumerate(predictions):
        cells = {"image": str(found.image)}
        pairs = zip(found.classes, found.probabilities, strict=True)
        for rank, (name, share) in enumerate(pairs, 1):
            end = f"_{rank}" * (rank > 1)
            cells |= {f"class{end}": name, f"probability{end}": f"{share:.6f}"}
        cells["unknown"] = "" if found.unknown is None else f"{found.unknown:.6f}"
        if found.adapted:
            cells["adapted"] = "yes"
        if not number:
            yield _row(*cells)
        yield _row(*cells.values())


def _row(*cells: str) -> str:
    """An apostrophe keeps a spreadsheet from running a cell as a formula."""
    texts = map(printable, cells)
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(
        "'" + x if x.lstrip().startswith(_FORMULA_STARTS) else x for x in texts
    )
    return line.getvalue()
