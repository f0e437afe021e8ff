"""Folders of plainly coloured pictures, for blends with a tiny SigLIP."""

import numpy as np
from PIL import Image

from hrt_jax import api

COLOURS = {
    "red": (230, 20, 20),
    "lime": (20, 230, 20),
    "blue": (20, 20, 230),
    "yellow": (230, 230, 20),
    "cyan": (20, 230, 230),
    "white": (240, 240, 240),
}
NAMES = list(COLOURS)


def paint(folder, colour, count=6):
    """Parent folders whose names differ in length get different pictures."""
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng([*COLOURS[colour], len(folder.parent.name)])
    for number in range(count):
        cells = rng.normal(COLOURS[colour], 25, (4, 4, 3)).clip(0, 255).astype("u1")
        Image.fromarray(cells).resize((48, 48)).save(folder / f"{number}.png")


def folder_of(root, table, seen=NAMES[:4]):
    root.mkdir(exist_ok=True)
    if table:
        (root / "classes.csv").write_text(table)
    for colour in seen:
        paint(root / "images" / colour, colour)
    return root


def accuracy(workdir, photos, **options):
    found = api.predict(api.TrainedRun(workdir), photos, **options)
    return np.mean([x.classes[0].lower() == x.image.parent.name for x in found])


MIXED = """class,bright,description
red,no,
lime,,
blue,no,the colour of blue ink
yellow,yes,a yellow one
cyan,,
white,yes,
"""
