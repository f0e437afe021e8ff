"""The tables that commands print."""

from collections.abc import Mapping, Sequence
from typing import Any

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
            f"Estimate, from seen classes held out {count:.3g} at a time",
            f"  {'Zero-shot top-1':<27}{results['zsl_top1_estimate']:>7.1f}"
            f"  (chance: {100 / count:.1f})",
        ]
    return "\n".join(lines)


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    def line(row: Sequence[Any]) -> str:
        cells = (f"{x:.1f}" if isinstance(x, float) else str(x) for x in row)
        return f"| {' | '.join(cells)} |"

    return "\n".join(map(line, (header, ["---"] * len(header), *rows)))
