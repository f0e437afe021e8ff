"""The table that ends `train` and `evaluate`."""

from collections.abc import Mapping
from typing import Any

_ROWS = {
    "zsl_top1": "Zero-shot top-1 (T1)",
    "gzsl_unseen": "Generalised, unseen (U)",
    "gzsl_seen": "Generalised, seen (S)",
    "gzsl_h": "Harmonic mean (H)",
    "ausuc": "Area under the U-S curve",
    "retrieval_map_50": "Retrieval mAP at 50%",
    "retrieval_map_100": "Retrieval mAP at 100%",
    "locator_accuracy": "Parts found by the locator",
    "gamma": "Gamma, unseen over seen",
    "train_images_per_second": "Training images a second",
}


def results_table(results: Mapping[str, Any]) -> str:
    lines = [f"On the {results['scored_on']} images, after epoch {results['epochs']}"]
    for key, title in _ROWS.items():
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
