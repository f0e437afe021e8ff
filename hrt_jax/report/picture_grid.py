"""Ranked images as one picture: a row for each query, or several for one."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageOps

from hrt_jax.backbones.images import load_upright
from hrt_jax.backbones.pictures import Picture, title_of
from hrt_jax.report.lettering import write_text

SIDE, GAP, CAPTION, COLUMNS = 192, 8, 22, 6
MAX_PICTURES = 600


def picture_grid(
    rankings: Mapping[str, Sequence[tuple[Picture, float]]], given: Sequence[Picture]
) -> Image.Image:
    """Each query's name above its images, and each image's rank and score below it.

    An image in memory is named by its place among those `given`.
    """
    places = {id(picture): place for place, picture in enumerate(given, 1)}
    count = max(map(len, rankings.values()))
    columns = min(count, COLUMNS)
    cell_width, cell_height = SIDE + GAP, SIDE + CAPTION + GAP
    block = CAPTION + GAP + -(-count // columns) * cell_height
    page = Image.new(
        "RGB", (columns * cell_width + GAP, len(rankings) * block + GAP), "white"
    )
    pen = ImageDraw.Draw(page)
    for number, (query, ranking) in enumerate(rankings.items()):
        write_text(pen, (GAP, GAP + number * block), query, 18, "black")
        for index, (picture, score) in enumerate(ranking):
            row, column = divmod(index, columns)
            left = GAP + column * cell_width
            top = number * block + 2 * GAP + CAPTION + row * cell_height
            image = ImageOps.pad(
                load_upright(picture, SIDE), (SIDE, SIDE), color="#eeeeee"
            )
            page.paste(image, (left, top))
            name = Path(title_of(picture, places.get(id(picture), 0))).name
            caption = f"{index + 1}. {name[-14:]}  {score:.2f}"
            write_text(pen, (left, top + SIDE + 2), caption, 13, "#444444")
    return page
