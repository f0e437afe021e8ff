"""What results.json holds, from the tally of some labelled images."""

from typing import Any

from hrt_jax.evaluation.calibration import margins_of, seen_unseen_curve
from hrt_jax.evaluation.coverage import coverage
from hrt_jax.evaluation.metrics import zero_shot_metrics
from hrt_jax.evaluation.probabilities import calibration_error
from hrt_jax.evaluation.tally import FinalTally
from hrt_jax.runs.run_folder import RunFolder

Results = dict[str, Any]


def results_of(run: RunFolder, tally: FinalTally) -> Results:
    leaders, labels, gamma = tally.leaders, tally.labels, tally.calibration.gamma
    metrics = zero_shot_metrics(leaders, labels, tally.is_unseen, gamma)
    curve = seen_unseen_curve(margins_of(leaders, labels, tally.is_unseen))
    is_right = leaders.prediction(gamma) == labels
    images, seconds = (sum(x[key] for x in run.log()) for key in ("images", "seconds"))
    return {
        **metrics._asdict(),
        "ausuc": curve and curve.area(),
        "calibration_error": calibration_error(tally.confidences, is_right),
        "retrieval_map_50": tally.ranks.mean_precision(0.5),
        "retrieval_map_100": tally.ranks.mean_precision(1.0),
        **coverage(tally, run.semantics()["class_names"].tolist()),
        "gamma": gamma,
        "epochs": run.epochs(),
        **run.validation(),
        "scored_on": "validation" if run.config().data.validation_fold else "test",
        "train_seconds": seconds,
        "train_images_per_second": images / seconds if seconds else None,
    }
