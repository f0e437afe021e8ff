"""The report's plots, as SVG."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hrt_jax.evaluation.calibration import Curve

_NOT_LOSSES = ("epoch", "images", "seconds", "score")


def learning_curves(log: Sequence[Mapping[str, Any]]) -> str | None:
    """None for a model that is not trained by a loss."""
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
    """Marks the run's `gamma`, which gave `unseen` and `seen`, in percent."""
    axes = _axes()
    axes.plot(100 * curve.unseen, 100 * curve.seen, label="as gamma rises")
    axes.plot(unseen, seen, "o", label=f"this run's gamma, {gamma:.2f}", clip_on=False)
    axes.set(xlabel="Unseen accuracy U (%)", ylabel="Seen accuracy S (%)")
    axes.set(xlim=(0, 101), ylim=(0, 101))
    return _finish(axes)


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
