"""The report's plots, as SVG, and a sweep's."""

import base64
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hrt_jax.evaluation.calibration import Curve
from hrt_jax.evaluation.metrics import TITLES
from hrt_jax.io.storage import atomic_write

_NOT_LOSSES = ("epoch", "images", "seconds", "score")


def learning_curves(log: Sequence[Mapping[str, Any]]) -> str | None:
    """A plot of each loss term by epoch, as a data URL. None if the log has no loss."""
    terms = [x for x in (log[0] if log else ()) if x not in _NOT_LOSSES]
    if not terms:
        return None
    axes = _axes()
    for term in terms:
        values = [entry[term] for entry in log]
        if any(values):
            label = "total, weighted" if term == "loss" else term.replace("_", " ")
            axes.plot([x["epoch"] for x in log], values, ".-", label=label)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(xlabel="Epoch", ylabel="Mean loss on training images")
    axes.set_ylim(bottom=0)
    return _finish(axes)


def seen_unseen_plot(curve: Curve, gamma: float, unseen: float, seen: float) -> str:
    """A plot of seen against unseen accuracy, with the run's own point (in percent)."""
    axes = _axes()
    axes.plot(
        100 * curve.unseen, 100 * curve.seen, label="as the head start (gamma) grows"
    )
    axes.plot(unseen, seen, "o", label=f"this run, at {gamma:.2f}", clip_on=False)
    axes.set(xlabel="% right on classes without photos (U)")
    axes.set(ylabel="% right on classes with photos (S)")
    axes.set(xlim=(0, 101), ylim=(0, 101))
    return _finish(axes)


def write_sweep_plot(
    path: Path, entries: Sequence[Mapping[str, Any]], metric: str
) -> None:
    """A panel for each field, with a dot for each run. The first run is the winner."""
    fields, scored = list(entries[0]["settings"]), [x for x in entries if x.get("rank")]
    figure = Figure(figsize=(1.5 + 3 * len(fields), 3.6), layout="constrained")
    panels = figure.subplots(1, len(fields), sharey=True, squeeze=False)[0]
    heights = [entry[metric] or 0 for entry in scored]
    for axes, field in zip(panels, fields, strict=True):
        values = sorted({entry["settings"][field] for entry in entries})
        places = [values.index(entry["settings"][field]) for entry in scored]
        axes.plot(places, heights, "o", alpha=0.5, label="a run")
        axes.plot(places[0], heights[0], "*", markersize=15, label="the winner")
        labels = [f"{x:.3g}" if isinstance(x, float) else str(x) for x in values]
        turn = 90 if sum(map(len, labels)) > 28 else 0
        axes.set_xticks(range(len(values)), labels, parse_math=False, rotation=turn)
        axes.set(xlabel=field, xlim=(-0.5, len(values) - 0.5))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", alpha=0.25)
    panels[0].set_ylabel(f"{TITLES[metric]} on validation")
    figure.legend(
        *panels[0].get_legend_handles_labels(),
        loc="outside upper right",
        ncols=2,
        frameon=False,
    )
    with atomic_write(path) as file:
        figure.savefig(file, format="png", dpi=120)


def _axes() -> Axes:
    figure = Figure(figsize=(5.2, 3.4))
    axes = figure.add_axes((0.13, 0.15, 0.84, 0.82))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return axes


def _finish(axes: Axes) -> str:
    if axes.lines:
        axes.legend(frameon=False)
    axes.figure.savefig(content := io.BytesIO(), format="svg")  # type: ignore[union-attr]
    return "data:image/svg+xml;base64," + base64.b64encode(content.getvalue()).decode()
