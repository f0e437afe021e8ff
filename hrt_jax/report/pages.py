"""Fills the templates. A page is one file, runs no script and loads nothing."""

import base64
import functools
import io
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup
from PIL import Image

from hrt_jax.backbones.images import load_upright
from hrt_jax.backbones.pictures import Picture
from hrt_jax.errors import InputError
from hrt_jax.io.outputs import require_replaceable
from hrt_jax.report import summary
from hrt_jax.runs.run_folder import RunFolder


class Thumbnail(NamedTuple):
    url: str
    shape: float
    """Its width over its height."""


def page_path(name: str | Path, run: RunFolder) -> Path:
    """Raises unless a page may be written where the user says."""
    page = Path(os.path.expanduser(name))
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The page's name must end in .html, and {page} does not.")
    if page.resolve() == run.report.resolve():
        raise InputError(f"{page} is the run's report. Name another page.")
    require_replaceable(page)
    return page


def render_page(template: str, content: dict[str, Any]) -> bytes:
    page = _templates().get_template(template).render(content)
    return page.encode(errors="replace")  # A file's name may be no text.


def thumbnail(picture: Picture, side: int) -> Thumbnail:
    image = load_upright(picture, side)
    image.thumbnail((side, side))
    image.info.clear()  # A comment or a colour profile of the original stays behind.
    return Thumbnail(data_url(image, "jpeg"), image.width / image.height)


def data_url(image: Image.Image, kind: str) -> str:
    image.save(content := io.BytesIO(), kind, quality=85)
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hrt_jax.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "breakable": _breakable,
        "counted": summary.counted,
        "percent": summary.percent,
    }
    environment.globals["summary"] = summary
    return environment


def _breakable(name: str) -> Markup:
    """Lets a line end inside `has_wing_color::red`."""
    return Markup("<wbr>").join(re.split(r"(?<=[_:/])(?!:)", name))
