"""The demo's drawings."""

import hashlib

import numpy as np
import pytest
from PIL import Image
from tasks import read


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("creatures")


@pytest.mark.parametrize(
    ("name", "folder", "digest"),
    [
        ("creatures", "creatures-v1-seed0", "b08955cd7b81cf35"),
        ("cluttered_creatures", "creatures-cluttered-v1-seed0", "99ed4101cf7a1fb9"),
    ],
)
def test_the_drawings_are_those_that_stored_runs_trained_on(root, name, folder, digest):
    task = read(name, root)
    assert {path.parents[1] for path in task.images} == {root / folder}
    firsts = sorted(path for path in task.images if path.name == "00.png")
    pixels = b"".join(Image.open(path).tobytes() for path in firsts)
    assert hashlib.sha256(pixels).hexdigest().startswith(digest)


def test_the_two_sets_differ_in_their_images_alone(root):
    plain, cluttered = (read(x, root) for x in ("creatures", "cluttered_creatures"))
    assert plain.class_names == cluttered.class_names
    assert plain.attributes.names == cluttered.attributes.names
    for field in ("labels", "train", "test", "class_vectors", "is_unseen"):
        np.testing.assert_array_equal(getattr(plain, field), getattr(cluttered, field))
