from unittest import mock

import numpy as np
import pytest
import tiny_checkpoints as tiny
from painted import COLOURS, paint

from hrt_jax import api
from hrt_jax.backbones.image_text import ImageText
from hrt_jax.backbones.images import load_pixels
from hrt_jax.models.layers import unit


@pytest.fixture(scope="module")
def siglip(tmp_path_factory):
    """Its text tower is replaced by one that knows the colours, and nothing else."""
    root = tmp_path_factory.mktemp("siglip")
    name = tiny.siglip(root / "model", width=16)
    tower, means = ImageText(name).image_tower(), []
    for colour in COLOURS:
        paint(folder := root / colour, colour)
        pixels = [load_pixels(x, tower.preprocessing) for x in folder.iterdir()]
        means.append(unit(np.array(tower(np.stack(pixels))[1])).mean(axis=0))
    strange = np.linalg.svd(means)[2][-1]

    def encode(_, texts):
        for text in texts:
            known = (
                x for y, x in zip(COLOURS, means, strict=True) if y in text.lower()
            )
            yield next(known, strange)

    with mock.patch.object(ImageText, "encode", encode):
        yield name


@pytest.fixture(scope="module")
def config(siglip):
    def config(root, variant="", **fields):
        own = {"data.root": root, "image_text.name": siglip}
        if not variant:
            own |= {"backbone.name": "random-filters", "backbone.image_size": 48}
        changes = {x.replace("__", "."): y for x, y in fields.items()}
        return api.load_config(f"custom:{variant}", own | changes)

    return config


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    root = tmp_path_factory.mktemp("photos") / "new"
    for colour in COLOURS:
        paint(root / colour, colour, 2)
    return root
