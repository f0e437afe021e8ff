"""The tables that commands print."""

from collections.abc import Mapping, Sequence
from typing import Any

from hrt_jax.errors import printable
from hrt_jax.evaluation.metrics import TITLES


def results_table(results: Mapping[str, Any]) -> str:
    lines = [f"On the {results['scored_on']} images, after epoch {results['epochs']}"]
    for key, title in TITLES.items():
        if key not in results:
            continue
        figure = "-" if results[key] is None else f"{results[key]:.1f}"
        lines.append(f"  {title:<27}{figure:>7}")
    if "zsl_top1_estimate" in results:
        count = results["estimate_classes"]
        lines += [
            f"Estimate, from seen classes held out {round(count, 1):,g} at a time",
            f"  {'Zero-shot top-1':<27}{results['zsl_top1_estimate']:>7.1f}"
            f"  (chance: {100 / count:.1f})",
        ]
    return "\n".join(lines)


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
