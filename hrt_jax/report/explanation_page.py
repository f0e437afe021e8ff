"""Explanations as a page: each picture, its classes, and where the model looked."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from PIL import Image

from hrt_jax.backbones.images import square_of
from hrt_jax.backbones.pictures import title_of
from hrt_jax.data.image_folders import Images, named_images
from hrt_jax.errors import InputError
from hrt_jax.inference.explain import WHOLE_IMAGE, Explanation, Term, explain
from hrt_jax.inference.predict import Prediction
from hrt_jax.inference.trained_run import TrainedRun
from hrt_jax.io.outputs import write_output
from hrt_jax.report.pages import data_url, page_path, render_page, thumbnail

MAX_IMAGES = 1000
PICTURE_SIDE, NEAREST_SIDE = 480, 200
CLASSES, MAPS, TRAITS = 5, 6, 6
_NOTHING = 0.005  # A margin that would be shown as 0.00.
_TITLES = {
    "names": "the class names",
    "descriptions": "the descriptions",
    "attributes": "the attributes",
    "photos": "the training photos",
    "regions": "the regions of the image",
    WHOLE_IMAGE: "the image as a whole",
}


class Part(NamedTuple):
    title: str
    margin: float
    share: float
    """Of all points, for and against, in percent."""


def write_explanations(
    run: TrainedRun,
    images: Images,
    page: str | Path,
    *,
    classes: str | Path | None = None,
    top: int = 5,
    adapt: bool = False,
) -> list[Prediction]:
    """Writes `explain`'s findings as one HTML file, and returns the predictions."""
    page, pictures = page_path(page, run.folder), named_images(images)
    if len(pictures) > MAX_IMAGES:
        raise InputError(
            f"A page explains at most {MAX_IMAGES:,} images, and these are "
            f"{len(pictures):,}. Name fewer."
        )
    found = explain(run, pictures, classes=classes, top=top, adapt=adapt)
    cards = [card(run, x, number) for number, x in enumerate(found, 1)]
    write_output(page, render_page("explanations.html", {"cards": cards, "run": run}))
    return [each["prediction"] for each in cards]


def card(
    run: TrainedRun, explanation: Explanation, number: int, truth: str = ""
) -> dict[str, Any]:
    """The template's variables for one image: picture, ranking and reasons."""
    prediction, reasons = explanation.prediction, explanation.reasons
    title = title_of(prediction.image, number)
    if prediction.fault:
        return {"prediction": prediction, "title": title}
    shown = _telling(reasons)
    quoted = {trait for term in shown for trait in term.traits[:TRAITS]}
    differences = [x for x in explanation.differences if x not in quoted]
    # A blend also compares the classes' rows as a whole.
    total = sum(term.margin for term in reasons)
    total = explanation.shares.get("attributes", 0) if run.blend else total
    rest = total - sum(term.margin for term in shown)
    return {
        "prediction": prediction,
        "title": "/".join(Path(title).parts[-2:]),
        "truth": truth,
        "ranking": list(zip(*prediction[1:3], strict=True))[:CLASSES],
        "picture": thumbnail(prediction.image, PICTURE_SIDE),
        "square": square_of(prediction.image, run.config.backbone.crop),
        "maps": [(term, data_url(_heat(term.attention), "png")) for term in shown],
        "parts": _parts(explanation),
        "lead": explanation.scores[0] - explanation.scores[1],
        "differences": differences if len(shown) < MAPS else [],
        "rest": rest if abs(rest) >= _NOTHING else 0,
        "is_uneven": explanation.gamma and "photos" in explanation.shares,
        "nearest": [
            (name, path.name, thumbnail(path, NEAREST_SIDE))
            for name, path in zip(prediction.classes, explanation.nearest, strict=False)
            if path
        ],
        "most_traits": TRAITS,
    }


def _telling(reasons: Sequence[Term]) -> list[Term]:
    """Those that count most, either way. A trait of both classes explains nothing."""
    telling = [
        term
        for term in reasons
        if abs(term.margin) >= _NOTHING
        and not (term.traits and all(trait.is_shared for trait in term.traits))
    ]
    largest = sorted(telling, key=lambda term: -abs(term.margin))[:MAPS]
    return sorted(largest, key=lambda term: -term.margin)


def _parts(explanation: Explanation) -> list[Part]:
    """All that adds up to the lead, the most in favour first."""
    margins = {_TITLES.get(x, x): y for x, y in explanation.shares.items()} | {
        "the head start of a class without photos": explanation.gamma,
        "adapting to the other images": explanation.adaptation,
    }
    margins = {x: y for x, y in margins.items() if abs(y) >= _NOTHING}
    total = sum(map(abs, margins.values()))
    parts = (Part(x, y, 100 * abs(y) / total) for x, y in margins.items())
    return sorted(parts, key=lambda part: -part.margin)


def _heat(attention: Float[np.ndarray, "row column"]) -> Image.Image:
    """A pixel for each patch: dark where attention is lowest, yellow at its peak."""
    level = (attention - attention.min()) / max(np.ptp(attention), 1e-30)
    stops = {0.0: (10, 12, 40, 110), 0.2: (235, 70, 40, 110), 1.0: (255, 235, 60, 170)}
    channels = [
        np.interp(level, list(stops), x) for x in zip(*stops.values(), strict=True)
    ]
    return Image.fromarray(np.stack(channels, axis=-1).astype(np.uint8))
