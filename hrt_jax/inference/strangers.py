"""Whether images show any of the classes that a run chooses among."""

from collections.abc import Callable
from typing import Any

from hrt_jax.evaluation.strangers import known_log_odds
from hrt_jax.inference.candidates import Candidates
from hrt_jax.inference.trained_run import TrainedRun
from hrt_jax.models.blend.views import views_of
from hrt_jax.models.layers import unit

LogOdds = Callable[[Any, Any], Any]
"""(scores before gamma, float32 summaries) -> each image's log odds of being known.

It takes JAX's arrays as well as NumPy's.
"""


def known_odds(run: TrainedRun, among: Candidates) -> LogOdds | None:
    """None for a run that cannot tell: one without a trial, or of an older release."""
    if run.known_line is None or not (photos := run.mean_photos):
        return None
    line, blend = run.known_line, run.blend
    reads_text = bool(blend and blend.evidence.matched)

    def log_odds(scores: Any, summaries: Any) -> Any:
        if blend:
            vectors = views_of(blend.params["whitening"], summaries).whitened
        else:
            vectors = unit(summaries)
        cues = photos.cues(scores, vectors, among.known_as, reads_text=reads_text)
        return known_log_odds(line, cues, among.is_unseen)

    return log_odds
