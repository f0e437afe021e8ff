import json
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import tiny_checkpoints as tiny
from safetensors.numpy import load_file, save_file

from hrt_jax.backbones import siglip_weights
from hrt_jax.backbones.image_text import ImageText
from hrt_jax.errors import InputError
from hrt_jax.features.texts import text_vectors

TEXTS = ["Red photo", "lime zzz blue blue blue blue blue red"]
# The first three numbers that transformers gives.
OF_IMAGES = [[2.5065, 0.69688, -0.69987], [2.576, 0.65697, -0.6344]]
OF_TEXTS = [[0.26186, -0.43395, 1.46162], [0.26235, -0.40539, 1.47206]]


@pytest.fixture
def folder(tmp_path):
    return Path(tiny.siglip(tmp_path / "siglip"))


def assert_as_in_transformers(model):
    images = model.image_tower()(tiny.PIXELS)[1]
    np.testing.assert_allclose(images[:, :3], OF_IMAGES, atol=3e-5)
    texts = np.array(list(model.encode(TEXTS)))
    np.testing.assert_allclose(texts[:, :3], OF_TEXTS, atol=3e-5)


def test_both_towers_compute_as_transformers_does(folder):
    assert_as_in_transformers(ImageText(str(folder)))


def test_a_checkpoint_may_come_in_shards(folder):
    tensors = load_file(folder / "model.safetensors")
    (folder / "model.safetensors").unlink()
    places = {name: f"{number % 2}.safetensors" for number, name in enumerate(tensors)}
    for shard in set(places.values()):
        save_file(
            {x: y for x, y in tensors.items() if places[x] == shard}, folder / shard
        )
    index = json.dumps({"weight_map": places})
    (folder / "model.safetensors.index.json").write_text(index)
    assert_as_in_transformers(ImageText(str(folder)))


def test_the_image_is_squeezed_as_its_processor_says(folder):
    preprocessing = ImageText(str(folder)).image_tower().preprocessing
    assert (preprocessing.size, preprocessing.interpolation) == (42, "bilinear")
    assert not preprocessing.crop


def test_known_texts_need_no_text_tower(folder):
    first = text_vectors(ImageText(str(folder)), TEXTS)
    with mock.patch.object(siglip_weights, "text_tower", side_effect=AssertionError):
        again = text_vectors(ImageText(str(folder)), TEXTS[::-1])
    np.testing.assert_array_equal(first, again[::-1])
    np.testing.assert_allclose(np.linalg.norm(first, axis=1), 1, atol=1e-3)


def test_another_kind_of_model_is_refused_before_its_weights_are_read(folder):
    (folder / "model.safetensors").unlink()
    (folder / "config.json").write_text('{"model_type": "siglip2"}')
    with pytest.raises(InputError, match=r"a siglip2 model.*of one image size"):
        ImageText(str(folder)).image_tower()


def test_a_missing_tower_is_named(folder):
    tensors = load_file(path := folder / "model.safetensors")
    save_file({x: y for x, y in tensors.items() if "text_" not in x}, path)
    with pytest.raises(InputError, match="lacks 'text_model"):
        list(ImageText(str(folder)).encode(TEXTS))
