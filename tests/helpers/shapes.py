"""A user's folder of two coloured blocks on wide pictures, and short runs on it."""

import itertools

import numpy as np
from PIL import Image, ImageDraw

from hrt_jax import api

COLOURS = ["red", "lime", "blue"]
ATTRIBUTES = [f"{colour} {part}" for part in ("block", "stripes") for colour in COLOURS]
KINDS = {f"{x}-{y}": (x, y) for x, y in itertools.product(COLOURS, repeat=2)}
UNSEEN = ["red-lime", "lime-blue", "blue-red"]
MODELS = {
    "hrt_plus": ("custom:hrt_plus", {"backbone.crop": False}),
    "closed_form": ("custom:closed_form", {}),
    "s2ga": ("custom:s2ga", {"train.patience": 0, "train.learning_rate": 1e-3}),
    "hrt": ("demo", {"backbone.crop": True, "model.primary_capsules": 2}),
    "dazle": ("demo", {"model.name": "dazle", "loss.weights.regression": 0.0}),
}


def draw(kind, cells):
    """The centre square has 3x3 cells, counted by rows."""
    image = Image.new("RGB", (96, 48), (124, 116, 104))
    (x, y), (u, v) = ((24 + 16 * (cell % 3), 16 * (cell // 3)) for cell in cells)
    pen = ImageDraw.Draw(image)
    pen.rectangle((x + 1, y + 1, x + 14, y + 14), kind[0])
    for shift in (2, 7, 12):
        pen.line((u + 1, v + shift, u + 14, v + shift), kind[1], 2)
    return image


def table(kinds):
    rows = [["class", "split", *ATTRIBUTES]]
    for name, kind in kinds.items():
        cells = ("yes" if x == own else "no" for own in kind for x in COLOURS)
        rows.append([name, "unseen" if name in UNSEEN else "", *cells])
    return "".join(",".join(row) + "\n" for row in rows)


def write(root):
    rng = np.random.default_rng(0)
    for name, kind in KINDS.items():
        (folder := root / "images" / name).mkdir(parents=True)
        for number in range(10):
            draw(kind, rng.permutation(9)[:2].tolist()).save(folder / f"{number}.png")
    (root / "classes.csv").write_text(table(KINDS))
    return root


def train(model, root, workdir, changes=None):
    name, own = MODELS[model]
    fields = {
        "data.name": "custom",
        "data.root": root,
        "backbone.name": "random-filters",
        "backbone.image_size": 48,
        "train.epochs": 2,
        "train.min_epoch_steps": 50,
        "train.batch_size": 16,
        "gamma.validation_classes": 2,
    }
    api.train(api.load_config(name, fields | own | (changes or {})), workdir)
    return workdir
