import numpy as np
import pytest

from hrt_jax.data.attribute_vectors import load_attribute_vectors
from hrt_jax.errors import InputError

PHRASES = ["red wing", "long bill", "zzz"]
GLOVE = "the 9 9\nred 1 0\nwing 0 2\nbill 0.5 -1e1\n"
EXPECTED = [[1, 2], [0.5, -10], [0, 0]]


@pytest.mark.parametrize(
    "text",
    [
        GLOVE,
        "4 2\n" + GLOVE,
        GLOVE.replace(" ", "\t"),
        "\ufeff" + GLOVE.partition("\n")[2].replace("\n", " \r\n\r\n"),
    ],
    ids=["glove", "word2vec", "tabs", "windows"],
)
def test_a_phrase_is_the_sum_of_its_known_words(tmp_path, capsys, text):
    (tmp_path / "glove.6B.300d.txt").write_bytes(text.encode())
    assert load_attribute_vectors("glove", PHRASES, tmp_path).tolist() == EXPECTED
    assert "lacks: long, zzz" in capsys.readouterr().err


def test_an_array_is_taken_as_it_is(tmp_path):
    np.save(path := tmp_path / "vectors.npy", EXPECTED)
    assert load_attribute_vectors(str(path), PHRASES, tmp_path).tolist() == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "is missing"),
        ("red 1 0\nwing 0\n", "'wing' has 1 numbers and 'red' 2"),
        ("red 1,5 0\n", "damaged.*1,5"),
        ("blue 1 0\n", "none of the attributes' words"),
        (np.ones((2, 4)), r"shape \(2, 4\), but there are 3 attributes"),
        (np.full((3, 4), np.nan), "not finite"),
        (np.ones((3, 4)), "the same vector"),
        (np.array([{}] * 3), "damaged"),
    ],
)
def test_faults_are_named(tmp_path, content, message):
    path = tmp_path / "vectors.txt"
    if isinstance(content, str):
        path.write_text(content)
    elif content is not None:
        np.save(path := path.with_suffix(".npy"), content)
    with pytest.raises(InputError, match=message):
        load_attribute_vectors(str(path), PHRASES, tmp_path)
