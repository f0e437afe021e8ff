"""Fits a run's classes to some images, without their labels: see docs/adapting.md."""

import jax
import numpy as np
import scipy
from jaxtyping import Float

from hrt_jax.errors import InputError
from hrt_jax.evaluation.metrics import add_gamma
from hrt_jax.inference.candidates import Candidates
from hrt_jax.inference.trained_run import TrainedRun
from hrt_jax.models.layers import unit
from hrt_jax.routing import anchored_routing

MAX_SCORES = 100_000_000  # Images times classes. Each takes about 30 bytes.
ITERATIONS = 8
CAUTION = 1.5  # Is taken from each image's log odds of being no stranger.
# The sharpness, and a row's worth in images. A blend's scores rest less on prototypes.
FOR_BLEND, FOR_OTHERS = (12.0, 1.5), (25.0, 6.0)
PHOTO_MASS = 8.0  # What each training photo adds to that worth.
# A seen class has nothing to gain by moving, so an unseen twin would take its images.
SEEN_REWARD = 0.5

Scores = Float[np.ndarray, "image cls"]
_route = jax.jit(anchored_routing, static_argnames="num_iters")


def require_adaptable(run: TrainedRun, count: int, among: Candidates) -> None:
    """Raises unless the run can adapt `among` to `count` images."""
    if not (run.blend or run.model.locate):
        raise InputError(
            f"Adapting moves the classes' prototypes, and the model "
            f"{run.config.model.name} has none. Use the blend, HRT+ or the closed form."
        )
    if run.blend and not run.blend.has_prototypes:
        raise InputError(
            "Adapting moves the classes' prototypes, and this blend has learned none "
            "from photos. Give it photos of two classes or more, or leave out --adapt."
        )
    if count * len(among.names) > MAX_SCORES:
        raise InputError(
            f"Among {len(among.names):,} classes, it adapts to at most "
            f"{MAX_SCORES // len(among.names):,} images at once, and these are "
            f"{count:,}. Split them."
        )


def adapted_change(
    run: TrainedRun,
    among: Candidates,
    scores: Scores,
    summaries: Float[np.ndarray, "image _"],
    known: Float[np.ndarray, " image"] | None,
) -> Scores:
    """What adapting adds to the scores. `known` is from `known_odds`."""
    if run.blend and among.query:
        vectors, prototypes = run.blend.locate(summaries, among.query)
    else:
        assert run.model.locate
        classes = run.scorer(among.vectors, 1).embed(run.params)
        vectors, prototypes = run.model.locate(run.params, summaries, classes)
    temperature = run.temperatures.among(among.is_unseen)
    lifted = add_gamma(scores, run.gamma, among.is_unseen) / np.float32(temperature)
    odds = np.full(len(scores), np.inf) if known is None else known
    # A stranger does more harm in a class than an image of its own does good.
    odds = np.float32(odds - CAUTION).clip(max=30)
    sharpness, row_mass = FOR_BLEND if run.blend else FOR_OTHERS
    counts = run.photo_counts[among.known_as] * ~among.is_unseen
    with jax.default_matmul_precision("float32"):
        routed = _route(
            unit(vectors),
            unit(prototypes),
            scipy.special.log_softmax(lifted, axis=1) + odds[:, None],
            anchor_masses=np.float32(row_mass + PHOTO_MASS * counts),
            sharpness=sharpness,
            num_iters=ITERATIONS,
            rewards=np.float32(SEEN_REWARD * ~among.is_unseen),
        )
    return np.asarray(routed.gains) * np.float32(temperature)
