"""The tables that commands print."""

import os
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hrt_jax.errors import printable
from hrt_jax.report.findings import describe_blend
from hrt_jax.report.summary import figures_of, percent, plain_summary

_SHOWN = 5  # Of a folder's confusions and mistakes.


def results_table(results: Mapping[str, Any]) -> str:
    lines = [line for x in plain_summary(results) for line in _wrapped(x, "")]
    lines += [""] * bool(lines) + list(_figures(results))
    if "folder" in results:
        return "\n".join([*lines, *map(printable, _mistakes(results))])
    if not results.get("adapted"):
        lines += _estimate(results)
        for heading, sentences in describe_blend(results).items():
            lines += [heading, *(x for y in sentences for x in _wrapped(y, "  "))]
    return "\n".join(lines)


def _wrapped(sentence: str, indent: str) -> list[str]:
    return textwrap.wrap(
        printable(sentence), 88, initial_indent=indent, subsequent_indent=indent + "  "
    )


def _figures(results: Mapping[str, Any]) -> Iterator[str]:
    is_blend = "sources" in results
    if is_blend and results.get("calibration_error") is None:
        yield "There are no test images to score"
        return
    if "folder" in results:
        kind = "training photos" if results["scored_on"] == "training" else "images"
        heading = printable(f"On the {kind} in {results['folder']}")
    elif results.get("learned_from_drawn_images"):
        heading = (
            "On held-out images, scored before the kept model took in its last photos"
        )
    else:
        epoch = "" if is_blend else f", after epoch {results['epochs']}"
        heading = f"On the {results['scored_on']} images{epoch}"
    yield heading + ", adapted" * results.get("adapted", False)
    for key, title, meaning in figures_of(results):
        if not (is_blend and results[key] is None):
            figure = "-" if results[key] is None else f"{results[key]:.1f}"
            yield f"  {title:<27}{figure:>7}  {meaning}".rstrip()


def _mistakes(results: Mapping[str, Any]) -> Iterator[str]:
    if confusions := results["confusions"][:_SHOWN]:
        yield "Most often confused"
    for x in confusions:
        yield f"  {x['class']}, taken for {x['taken_for']}: {x['images']} of {x['of']}"
    if mistakes := results["mistakes"][:_SHOWN]:
        yield "Most confidently wrong, and so perhaps mislabelled"
    for x in mistakes:
        name = os.path.relpath(x["image"], results["folder"])
        sure = percent(100 * x["probability"])
        remark = ", but probably none of these" * x["flagged"]
        yield f"  {name}: taken for {x['taken_for']}, {sure}{remark}"
    if results["report"]:
        yield f"The report is {results['report']}"


def _estimate(results: Mapping[str, Any]) -> Iterator[str]:
    if "zsl_top1_estimate" not in results or results.get("unseen_classes") == 0:
        return
    count = results["estimate_classes"]
    remark = f"chance: {100 / count:.1f}"
    if interval := results.get("zsl_top1_interval"):
        yield f"Estimate for {count:,} unseen classes, from trials on the seen ones"
        remark = f"likely {interval[0]:.0f} to {interval[1]:.0f}; {remark}"
    else:
        yield f"Estimate, from seen classes held out {round(count, 1):,g} at a time"
    yield f"  {'Zero-shot top-1':<27}{results['zsl_top1_estimate']:>7.1f}  ({remark})"


def sweep_table(entries: Sequence[Mapping[str, Any]]) -> str:
    figures = {"zsl_top1": "T1", "gzsl_unseen": "U", "gzsl_seen": "S", "gzsl_h": "H"}
    figures |= {"ausuc": "AUSUC"} | ({"mean": "mean"} if "mean" in entries[0] else {})
    rows = [["rank", *entries[0]["settings"], *figures.values(), "folder"]]
    for entry in entries:
        settings = (printable(str(value)) for value in entry["settings"].values())
        found = ("-" if entry.get(x) is None else f"{entry[x]:.1f}" for x in figures)
        rank = str(entry.get("rank", "diverged"))
        rows.append([rank, *settings, *found, entry["workdir"]])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.rjust, row, widths)) for row in rows)
    return "\n".join(["On validation classes", *lines])


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    def line(row: Sequence[Any]) -> str:
        cells = (f"{x:.1f}" if isinstance(x, float) else str(x) for x in row)
        return f"| {' | '.join(cells)} |"

    return "\n".join(map(line, (header, ["---"] * len(header), *rows)))
