"""The demo's drawings."""

import hashlib

import numpy as np
import pytest
from PIL import Image
from tasks import read

from hrt_jax.errors import InputError


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("creatures")


@pytest.mark.parametrize(
    ("split", "folder", "digest"),
    [
        ("", "creatures-v1-seed0", "b08955cd7b81cf35"),
        ("plain", "creatures-v1-seed0", "b08955cd7b81cf35"),
        ("cluttered", "creatures-cluttered-v1-seed0", "99ed4101cf7a1fb9"),
    ],
)
def test_the_drawings_are_those_that_stored_runs_trained_on(
    root, split, folder, digest
):
    task = read("creatures", root, data__split=split)
    assert {path.parents[1] for path in task.images} == {root / folder}
    firsts = sorted(path for path in task.images if path.name == "00.png")
    pixels = b"".join(Image.open(path).tobytes() for path in firsts)
    assert hashlib.sha256(pixels).hexdigest().startswith(digest)


def test_the_splits_differ_in_their_images_alone(root):
    plain, cluttered = (
        read("creatures", root, data__split=x) for x in ("plain", "cluttered")
    )
    assert plain.class_names == cluttered.class_names
    assert plain.attributes.names == cluttered.attributes.names
    for field in ("labels", "train", "test", "class_vectors", "is_unseen"):
        np.testing.assert_array_equal(getattr(plain, field), getattr(cluttered, field))


def test_an_unknown_split_is_refused(tmp_path):
    with pytest.raises(InputError, match="plain, cluttered"):
        read("creatures", tmp_path, data__split="messy")
    assert not list(tmp_path.iterdir())
