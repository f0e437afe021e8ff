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
    for image, classes, shares, *_ in predictions:
        yield printable(str(image))
        for name, share in zip(classes, shares, strict=True):
            yield f"  {share:>6.1%}  {printable(name)}"


def as_json(predictions: Iterable["Prediction"]) -> Iterator[str]:
    for image, classes, shares, *_ in predictions:
        pairs = zip(classes, shares, strict=True)
        ranking = [{"class": name, "probability": share} for name, share in pairs]
        yield json.dumps({"image": str(image), "predictions": ranking})


def as_csv(predictions: Iterable["Prediction"]) -> Iterator[str]:
    for number, (image, classes, shares, *_) in enumerate(predictions):
        if not number:
            ranks = ["", *(f"_{rank + 1}" for rank in range(1, len(classes)))]
            yield _row(
                "image", *(x + y for y in ranks for x in ("class", "probability"))
            )
        pairs = zip(classes, (f"{share:.6f}" for share in shares), strict=True)
        yield _row(str(image), *(cell for pair in pairs for cell in pair))


def _row(*cells: str) -> str:
    """An apostrophe keeps a spreadsheet from running a cell as a formula."""
    texts = map(printable, cells)
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(
        "'" + x if x.lstrip().startswith(_FORMULA_STARTS) else x for x in texts
    )
    return line.getvalue()
