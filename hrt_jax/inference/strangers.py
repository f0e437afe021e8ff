"""Whether images show any of the classes that a run chooses among."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
from jaxtyping import Array

from hrt_jax.evaluation.likeness import MeanPhotos
from hrt_jax.evaluation.strangers import Line, known_log_odds
from hrt_jax.inference.candidates import Candidates
from hrt_jax.inference.trained_run import TrainedRun
from hrt_jax.models import Params
from hrt_jax.models.blend.views import views_of
from hrt_jax.models.layers import unit

LogOdds = Callable[[Any, Any], Array]
"""(scores before gamma, float32 summaries) -> each image's log odds of being known."""


class _Known(NamedTuple):
    line: Line
    photos: MeanPhotos
    whitening: Params | None
    known_as: Any
    is_unseen: Any


def known_odds(run: TrainedRun, among: Candidates) -> LogOdds | None:
    """None for a run that cannot tell: one without a trial, or of an older release."""
    if run.known_line is None or not (photos := run.mean_photos):
        return None
    whitening = run.params["whitening"] if run.blend else None
    known = _Known(run.known_line, photos, whitening, among.known_as, among.is_unseen)
    reads_text = bool(run.blend and run.blend.evidence.matched)
    return functools.partial(_log_odds, reads_text, jax.device_put(known))


@functools.partial(jax.jit, static_argnums=0)
def _log_odds(reads_text: bool, known: _Known, scores: Array, summaries: Array) -> Any:
    line, photos, whitening, known_as, is_unseen = known
    with jax.default_matmul_precision("float32"):
        vectors = views_of(whitening, summaries)[0] if whitening else unit(summaries)
        cues = photos.cues(scores, vectors, known_as, reads_text=reads_text)
    return known_log_odds(line, cues, is_unseen)
