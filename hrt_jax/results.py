"""What results.json holds."""

from typing import Any

import numpy as np
from jaxtyping import Float

from hrt_jax.data import Task
from hrt_jax.evaluation.calibration import margins_of, seen_unseen_curve
from hrt_jax.evaluation.metrics import retrieval_map, zero_shot_metrics
from hrt_jax.evaluation.probabilities import calibration_error
from hrt_jax.evaluation.scoring import across_images
from hrt_jax.models import Model
from hrt_jax.training.run_folder import RunFolder

Results = dict[str, Any]


def results_of(
    run: RunFolder, model: Model, task: Task, scores: Float[np.ndarray, "image cls"]
) -> Results:
    """`scores` are those of the task's test images."""
    (gamma, temperatures), labels = run.calibration(), task.labels[task.test]
    metrics = zero_shot_metrics(scores, labels, task.is_unseen, gamma)
    lifted = scores + (gamma * task.is_unseen).astype(scores.dtype)
    ranking = across_images(model, scores, ~task.is_unseen)
    curve = seen_unseen_curve(margins_of(scores, labels, task.is_unseen))
    images, seconds = (sum(x[key] for x in run.log()) for key in ("images", "seconds"))
    return {
        **metrics._asdict(),
        "ausuc": curve and curve.area(),
        "calibration_error": calibration_error(lifted, labels, temperatures.all),
        "retrieval_map_50": retrieval_map(ranking, labels, task.is_unseen, 0.5),
        "retrieval_map_100": retrieval_map(ranking, labels, task.is_unseen, 1.0),
        "gamma": gamma,
        "epochs": run.epochs(),
        **run.validation(),
        "scored_on": "validation" if run.config().data.validation_fold else "test",
        "train_seconds": seconds,
        "train_images_per_second": images / seconds if seconds else None,
    }
