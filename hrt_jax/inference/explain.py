"""Why a model put its first class above its second."""

import collections
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from hrt_jax.backbones.pictures import Picture
from hrt_jax.data.image_folders import Images, named_images
from hrt_jax.data.part_annotations import part_names
from hrt_jax.errors import InputError
from hrt_jax.evaluation.metrics import add_gamma
from hrt_jax.features.inputs import Row
from hrt_jax.inference.candidates import Candidates, candidates
from hrt_jax.inference.predict import Prediction, ranked
from hrt_jax.inference.reading import Reading, read_grids
from hrt_jax.inference.trained_run import TrainedRun
from hrt_jax.inference.traits import Trait, Traits
from hrt_jax.models.blend.sources import ATTENTION
from hrt_jax.models.records import Reasons

WHOLE_IMAGE = "whole image"


class Term(NamedTuple):
    """An attribute's share of the margin or, for S2GA, a region's."""

    name: str
    margin: float
    attention: Float[np.ndarray, "row column"]
    """Over the square that the backbone saw."""
    values: tuple[float, float] | None = None
    """The attribute's in the two classes, on the run's scale."""
    weight: float | None = None
    """The region's share of the attention."""
    traits: Sequence[Trait] = ()
    """The columns that it stands for, with their values as the user wrote them."""


class Explanation(NamedTuple):
    """The terms, `whole_image`, `gamma` and `adaptation` sum to the gap in `scores`."""

    prediction: Prediction
    scores: tuple[float, ...] = ()
    """Of the first two classes, with gamma. Empty for an image that cannot be read."""
    terms: Sequence[Term] = ()
    """Those that speak most for the first class come first."""
    whole_image: float = 0.0
    gamma: float = 0.0
    sources: Mapping[str, float] = {}
    """For a blend, `whole_image` split by source."""
    adaptation: float = 0.0
    """What the other images added to the gap, with `adapt`."""
    reasons: Sequence[Term] = ()
    """`terms`, with one for each column, and for traits that always go together."""
    shares: Mapping[str, float] = {}
    """The terms and `whole_image` by kind of evidence: names, attributes and so on."""
    differences: Sequence[Trait] = ()
    """The traits whose values differ between the two classes."""
    nearest: tuple[Path | None, ...] = ()
    """Each class's most similar training photo, if its file is still there."""


def explain(
    run: TrainedRun,
    images: Images,
    *,
    classes: str | Path | None = None,
    top: int = 5,
    adapt: bool = False,
) -> Iterator[Explanation]:
    """Takes what `predict` takes, and yields its predictions with their reasons."""
    among, pictures = candidates(run, classes), named_images(images)
    grids = run.stream_grids(pictures)
    return explain_grids(run, pictures, grids, among, top, classes=classes, adapt=adapt)


def explain_grids(
    run: TrainedRun,
    pictures: Sequence[Picture],
    grids: Iterable[Row | str],
    among: Candidates,
    top: int,
    *,
    classes: str | Path | None = None,
    adapt: bool = False,
) -> Iterator[Explanation]:
    if len(among.names) < 2:
        raise InputError("An explanation compares two classes. Give two or more.")
    grids, ahead = itertools.tee(grids)
    readings = read_grids(run, ahead, len(pictures), among, adapt=adapt)
    embedded = run.scorer(among.vectors, 1).embed(run.params)
    traits = Traits(run, among, classes)

    def explained(picture: Picture, grid: Any, reading: Reading | str) -> Explanation:
        prediction = ranked(run, among, picture, reading, top and max(top, 2))
        if isinstance(reading, str):
            return Explanation(prediction)
        lifted = add_gamma(reading.scores, run.gamma, among.is_unseen)
        pair = np.argsort(-lifted, kind="stable")[:2]
        found, written = run.reasons(grid, embedded, pair), traits.of(pair)
        terms = reasons = _terms(run, grid, found, among.attributes[pair])
        sources, kinds = _sources(run, among, pair, found), ["regions"] * len(terms)
        if found.attention is not None:
            own = zip(terms, traits.of_attribute.tolist(), strict=False)
            terms = [term._replace(traits=(written[x],)) for term, x in own]
            reasons = [_joined([terms[x] for x in y]) for y in traits.groups(pair)]
            kinds = ["attributes"] * len(terms) if run.blend else traits.sources
        whole_image = float(found.whole_image[0] - found.whole_image[1])
        first, second = among.is_unseen[pair].tolist()
        return Explanation(
            prediction,
            tuple(lifted[pair].tolist()),
            sorted(terms, key=lambda term: -term.margin),
            whole_image,
            gamma=run.gamma * (first - second),
            sources=sources,
            adaptation=_adaptation(reading, pair),
            reasons=sorted(reasons, key=lambda term: -term.margin),
            shares=_shares(terms, kinds, sources or {WHOLE_IMAGE: whole_image}),
            differences=[x for x in written if x.written and not x.is_shared],
            nearest=tuple(_nearest(run, grid, x) for x in among.known_as[pair]),
        )

    return map(explained, pictures, grids, readings)


def _joined(terms: Sequence[Term]) -> Term:
    """One term for several, whose maps count as much as their margins."""
    traits = tuple(dict.fromkeys(x for term in terms for x in term.traits))
    margins, maps = [x.margin for x in terms], [x.attention for x in terms]
    attention = np.average(maps, axis=0, weights=np.abs(margins) + 1e-12)
    name = " and ".join(trait.name for trait in traits)
    return Term(name, sum(margins), attention, traits=traits)


def _shares(
    terms: Sequence[Term], kinds: Sequence[str], rest: Mapping[str, float]
) -> dict[str, float]:
    shares = collections.defaultdict[str, float](float)
    for kind, term in zip(kinds, terms, strict=True):
        shares[kind] += term.margin
    for source, margin in rest.items():  # The attention looks for attributes.
        shares["attributes" if source == ATTENTION else source] += margin
    return dict(shares)


def _nearest(run: TrainedRun, grid: Row, label: int) -> Path | None:
    photos = run.photos
    return photos.nearest(grid.summary, label) if photos and label >= 0 else None


def _adaptation(reading: Reading, pair: np.ndarray) -> float:
    return 0.0 if reading.change is None else float(np.subtract(*reading.change[pair]))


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
