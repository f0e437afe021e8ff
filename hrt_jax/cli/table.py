"""The table that ends `train` and `evaluate`."""

from collections.abc import Mapping
from typing import Any

_ROWS = {
    "zsl_top1": "Zero-shot top-1 (T1)",
    "gzsl_unseen": "Generalised, unseen (U)",
    "gzsl_seen": "Generalised, seen (S)",
    "gzsl_h": "Harmonic mean (H)",
    "gamma": "Gamma, unseen over seen",
    "train_images_per_second": "Training images a second",
}


def results_table(results: Mapping[str, Any]) -> str:
    lines = [f"On the {results['scored_on']} images, after epoch {results['epochs']}"]
    for key, title in _ROWS.items():
        figure = "-" if results[key] is None else f"{results[key]:.1f}"
        lines.append(f"  {title:<26}{figure:>7}")
    return "\n".join(lines)
