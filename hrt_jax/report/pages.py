"""Fills the templates. A page is one file, runs no script and loads nothing."""

import base64
import functools
import io
import re
from typing import Any

import jinja2
from markupsafe import Markup
from PIL import Image


def render_page(template: str, content: dict[str, Any]) -> bytes:
    page = _templates().get_template(template).render(content)
    return page.encode(errors="replace")  # A file's name may be no text.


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
    environment.filters["breakable"] = _breakable
    return environment


def _breakable(name: str) -> Markup:
    """Lets a line end inside `has_wing_color::red`."""
    return Markup("<wbr>").join(re.split(r"(?<=[_:/])(?!:)", name))
