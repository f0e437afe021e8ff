"""Why a model put its first class above its second."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from hrt_jax.data.image_folders import Images, named_images
from hrt_jax.data.part_annotations import part_names
from hrt_jax.errors import InputError
from hrt_jax.evaluation.metrics import add_gamma
from hrt_jax.features.inputs import Row
from hrt_jax.inference.candidates import Candidates, candidates
from hrt_jax.inference.predict import (
    Prediction,
    ranked,
    run_model,
)
from hrt_jax.inference.trained_run import TrainedRun
from hrt_jax.models.blend.sources import ATTENTION
from hrt_jax.models.records import Reasons


class Term(NamedTuple):
    """An attribute's share of the margin or, for S2GA, a region's."""

    name: str
    margin: float
    attention: Float[np.ndarray, "row column"]
    """Over the square that the backbone saw."""
    values: tuple[float, float] | None = None
    """The attribute's, in the two classes."""
    weight: float | None = None
    """The region's share of the attention."""


class Explanation(NamedTuple):
    """The terms' margins, `whole_image` and `gamma` add up to the gap in `scores`."""

    prediction: Prediction
    scores: tuple[float, ...] = ()
    """Of the first two classes, with gamma. Empty for an image that cannot be read."""
    terms: Sequence[Term] = ()
    """Those that speak most for the first class come first."""
    whole_image: float = 0.0
    gamma: float = 0.0
    sources: Mapping[str, float] = {}
    """For a blend, `whole_image` split by source."""


def explain(
    run: TrainedRun, images: Images, *, classes: str | Path | None = None, top: int = 5
) -> Iterator[Explanation]:
    """Takes what `predict` takes, and yields its predictions with their reasons."""
    among, paths = candidates(run, classes), named_images(images)
    return explain_grids(run, paths, run.stream_grids(paths), among, top)


def explain_grids(
    run: TrainedRun,
    paths: Sequence[Path],
    grids: Iterable[Row | str],
    among: Candidates,
    top: int,
) -> Iterator[Explanation]:
    if len(among.names) < 2:
        raise InputError("An explanation compares two classes. Give two or more.")

    def select(outputs: Any, classes: Any) -> tuple[Any, ...]:
        lifted = jax.vmap(lambda x: add_gamma(x, run.gamma, among.is_unseen))(
            outputs.class_scores
        )
        pair = jax.lax.top_k(lifted, 2)[1]
        return outputs.class_scores, pair, run.model.explain(outputs, classes, pair)

    grids, ahead = itertools.tee(grids)
    outputs = run_model(run, ahead, len(paths), among, select)
    return (
        Explanation(Prediction(path, [], [], grid))
        if isinstance(grid, str)
        else _explanation(run, among, path, grid, top, *output)
        for path, grid, output in zip(paths, grids, outputs, strict=True)
    )


def _explanation(
    run: TrainedRun,
    among: Candidates,
    path: Path,
    grid: Row,
    top: int,
    scores: np.ndarray,
    pair: np.ndarray,
    reasons: Reasons,
) -> Explanation:
    prediction = ranked(run, among, path, scores, top and max(top, 2))
    if prediction.fault:
        return Explanation(prediction)
    terms = _terms(run, grid, reasons, among.attributes[pair])
    first, second = among.is_unseen[pair].tolist()
    whole_image = float(reasons.whole_image[0] - reasons.whole_image[1])
    return Explanation(
        prediction,
        tuple(add_gamma(scores, run.gamma, among.is_unseen)[pair].tolist()),
        sorted(terms, key=lambda term: -term.margin),
        whole_image,
        gamma=run.gamma * (first - second),
        sources=_sources(run, among, pair, reasons),
    )


def _sources(
    run: TrainedRun, among: Candidates, pair: np.ndarray, reasons: Reasons
) -> dict[str, float]:
    if not (run.blend and among.query):
        return {}
    query, margins = among.query.take(pair), {}
    for source in run.blend.sources:
        first, second = run.blend.class_vectors(query, [source])
        margins[source] = float((first - second) @ reasons.image_vectors)
    if ATTENTION in margins:  # Its attributes are listed by themselves.
        margins[ATTENTION] -= float(np.subtract(*reasons.terms).sum())
    return margins


def _terms(
    run: TrainedRun, grid: Row, reasons: Reasons, vectors: Float[np.ndarray, "2 attr"]
) -> list[Term]:
    margins = np.subtract(*reasons.terms).tolist()
    side, parts = math.isqrt(len(grid.regions)), run.part_maps(grid)

    def over_grid(attention: Any) -> np.ndarray:
        return (attention if parts is None else attention @ parts).reshape(
            -1, side, side
        )

    if reasons.attention is not None:
        names = run.attribute_names
        values = zip(*vectors.tolist(), strict=True)
        return list(map(Term, names, margins, over_grid(reasons.attention), values))
    if (weights := reasons.region_weights) is None:
        return []
    if parts is None:
        return [Term("region weights", sum(margins), over_grid(weights)[0])]
    names, maps = part_names(run.config.data.name), over_grid(np.eye(len(parts)))
    return [
        Term(names[part], margins[part], maps[part], weight=float(weights[part]))
        for part in np.flatnonzero(weights)
    ]
