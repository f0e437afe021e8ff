"""Explanations as a page: each picture, its classes, and where the model looked."""

from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float
from PIL import Image

from hrt_jax.backbones.images import load_upright, square_of
from hrt_jax.data.image_folders import Images, named_images
from hrt_jax.errors import InputError
from hrt_jax.inference.explain import Explanation, explain
from hrt_jax.inference.predict import Prediction
from hrt_jax.inference.trained_run import TrainedRun
from hrt_jax.io.outputs import require_replaceable, write_output
from hrt_jax.report.findings import source_title
from hrt_jax.report.pages import data_url, render_page

MAX_IMAGES = 1000
PICTURE_SIDE = 480
CLASSES, TERMS_FOR, TERMS_AGAINST = 5, 5, 2


def write_explanations(
    run: TrainedRun,
    images: Images,
    page: str | Path,
    *,
    classes: str | Path | None = None,
    top: int = 5,
) -> list[Prediction]:
    """Writes `explain`'s findings as one HTML file, and returns the predictions."""
    page, paths = Path(page).expanduser(), named_images(images)
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The page's name must end in .html, and {page} does not.")
    if page.resolve() == run.folder.report.resolve():
        raise InputError(f"{page} is the run's report. Name another page.")
    if len(paths) > MAX_IMAGES:
        raise InputError(
            f"A page explains at most {MAX_IMAGES:,} images, and these are "
            f"{len(paths):,}. Name fewer."
        )
    require_replaceable(page)
    cards = [card(run, x) for x in explain(run, paths, classes=classes, top=top)]
    write_output(page, render_page("explanations.html", {"cards": cards, "run": run}))
    return [each["prediction"] for each in cards]


def card(run: TrainedRun, explanation: Explanation, truth: str = "") -> dict[str, Any]:
    """The template's variables for one image: picture, ranking and attention maps."""
    prediction, terms = explanation.prediction, explanation.terms
    if prediction.fault:
        return {"prediction": prediction}
    picture = load_upright(prediction.image, PICTURE_SIDE)
    picture.thumbnail((PICTURE_SIDE, PICTURE_SIDE))
    picture.info.clear()  # A comment or a colour profile of the original stays behind.
    # An attribute that both classes share decides nothing.
    shown = [term for term in terms if term.margin]
    if len(shown) > TERMS_FOR + TERMS_AGAINST:
        against = [term for term in shown[-TERMS_AGAINST:] if term.margin < 0]
        shown = shown[: TERMS_FOR + TERMS_AGAINST - len(against)] + against
    listed = sum(term.margin for term in shown)
    return {
        "prediction": prediction,
        "truth": truth,
        "ranking": list(zip(*prediction[1:3], strict=True))[:CLASSES],
        "picture": data_url(picture, "jpeg"),
        "size": picture.size,
        "square": square_of(prediction.image, run.config.backbone.crop),
        "maps": [(term, data_url(_heat(term.attention), "png")) for term in shown],
        "listed": listed,
        "others": (len(terms) - len(shown), sum(x.margin for x in terms) - listed),
        "whole_image": explanation.whole_image,
        "sources": {source_title(x): y for x, y in explanation.sources.items()},
        "gamma": explanation.gamma,
        "scores": explanation.scores,
    }


def _heat(attention: Float[np.ndarray, "row column"]) -> Image.Image:
    """A pixel for each patch: dark where attention is lowest, yellow at its peak."""
    level = (attention - attention.min()) / max(np.ptp(attention), 1e-30)
    stops = {0.0: (10, 12, 40, 110), 0.2: (235, 70, 40, 110), 1.0: (255, 235, 60, 170)}
    channels = [
        np.interp(level, list(stops), x) for x in zip(*stops.values(), strict=True)
    ]
    return Image.fromarray(np.stack(channels, axis=-1).astype(np.uint8))
