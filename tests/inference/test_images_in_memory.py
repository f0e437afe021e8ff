"""Pillow's images and arrays give what their files give."""

from unittest import mock

import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image

from hrt_jax import api
from hrt_jax.evaluation import scoring


@pytest.fixture(scope="module")
def run(run_of):
    return api.TrainedRun(run_of("closed_form"))


@pytest.fixture
def path(shapes_root):
    return shapes_root / "images/red-blue/0.png"


FORMS = {
    "lazy": lambda x: x,
    "rgba": lambda x: x.convert("RGBA"),
    "array": np.asarray,
    "fractions": lambda x: np.asarray(x) / 255,
    "whole floats": lambda x: np.asarray(x, np.float32),
    "jax": lambda x: jnp.asarray(np.asarray(x)),
    "batch": lambda x: np.asarray(x)[None],
    "generator": lambda x: (y for y in [x]),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_files_answer(run, path, form):
    [wanted] = api.predict(run, path)
    with Image.open(path) as image:
        [found] = api.predict(run, FORMS[form](image))
    assert found[1:] == wanted[1:]


def test_an_image_is_turned_as_its_file_is(run, path, tmp_path):
    (exif := Image.Exif())[0x112] = 6
    Image.open(path).save(tmp_path / "turned.jpg", exif=exif)
    images = [tmp_path / "turned.jpg", Image.open(tmp_path / "turned.jpg")]
    by_file, by_image = api.predict(run, images)
    assert by_image.image is images[1]
    assert by_image.probabilities == pytest.approx(by_file.probabilities, abs=1e-6)


def test_what_is_no_image_is_named(run, path):
    with Image.open(path) as closed:
        pass
    given = {
        "its shape is (3, 48, 96)": np.zeros((3, 48, 96), np.uint8),
        "do not normalise": np.full((48, 48, 3), -0.5),
        "run from 1.5": np.full((48, 48, 3), 1.5),
        "run from nan": np.full((48, 48, 3), np.nan),
        "closed": closed,
    }
    for cause, found in zip(given, api.predict(run, given.values()), strict=True):
        assert cause in found.fault
    with pytest.raises(api.InputError, match="not bytes"):
        api.predict(run, path.read_bytes())


def test_a_loaded_run_compiles_once(run, path):
    list(api.predict(run, path))
    with mock.patch.object(scoring, "compile_for", side_effect=AssertionError):
        assert next(api.predict(run, Image.open(path))).classes
