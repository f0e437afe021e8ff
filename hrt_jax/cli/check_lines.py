"""What `check` found, as text for a terminal."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hrt_jax.errors import listing, printable
from hrt_jax.semantics.tables.roles import HOW_TO_OVERRULE

_MANY_CLASSES, _MANY_COLUMNS, _SHOWN = 200, 400, 20

Found = Mapping[str, Any]


def check_lines(found: Found) -> Iterator[str]:
    sections = {
        f"Columns of {found['table']}": [*_columns(found["columns"])],
        "Classes": [*_classes(found["classes"])],
        "Copies of one photo, which never both train and test": _some(
            [listing(paths).replace(", ", " = ") for paths in found["copies"]]
        ),
        "Classes that the table cannot tell apart, except by their names": _some(
            list(map(listing, found["alike"]))
        ),
        "Notes": found["notes"],
        "Faults": [line for fault in found["faults"] for line in fault.split("\n")],
    }
    for heading, lines in sections.items():
        if lines:
            yield from map(printable, [heading, *(f"  {x}" for x in lines), ""])
    if not found["full"] and any(
        x["images"] + x["test_images"] for x in found["classes"]
    ):
        yield (
            "Only the images' headers were read. --full decodes them, which also finds "
            "files\nthat are cut short, and resized copies."
        )
    if not found["faults"]:
        yield "No faults found."


def _columns(columns: Sequence[Found]) -> Iterator[str]:
    rows = [
        (x["column"][:40], x["kind"] + f" ({x['unit']})" * bool(x["unit"]), x)
        for x in columns[:_MANY_COLUMNS]
    ]
    for name, kind, column in rows:
        width = max(len(row[0]) for row in rows)
        said = [" | ".join(column["examples"]), column["why"] and f"({column['why']})"]
        yield f"{name:<{width}}  {kind:<14}  {'  '.join(filter(None, said))}"
    if len(columns) > _MANY_COLUMNS:
        yield f"... and {len(columns) - _MANY_COLUMNS:,} more, which --json lists"
    if columns:
        yield from textwrap.wrap(HOW_TO_OVERRULE, 86, break_on_hyphens=False)


def _classes(classes: Sequence[Found]) -> Iterator[str]:
    if not classes:
        return
    seen = [x for x in classes if x["split"] == "seen"]
    images, tests = (sum(x[key] for x in classes) for key in ("images", "test_images"))
    yield (
        f"{len(seen):,} seen and {len(classes) - len(seen):,} unseen; "
        f"{images:,} images to learn from, and {tests:,} set aside for testing"
    )
    if len(classes) > _MANY_CLASSES:
        yield "These seen classes have the fewest images; --json lists all"
        classes = sorted(seen, key=lambda x: x["images"])[:_SHOWN]
    width = max((len(x["name"][:60]) for x in classes), default=0)
    yield f"{'':<{width}}  {'':<6}  images    test"
    for x in classes:
        counts = f"{x['images']:>8,}{x['test_images']:>8,}"
        yield f"{x['name'][:60]:<{width}}  {x['split']:<6}{counts}"


def _some(lines: list[str]) -> list[str]:
    more = [f"... and {len(lines) - _SHOWN:,} more"] * (len(lines) > _SHOWN)
    return lines[:_SHOWN] + more
