import gzip

import numpy as np
import pytest
import tiny_checkpoints

from hrt_jax.errors import InputError
from hrt_jax.semantics.attribute_vectors import load_attribute_vectors
from hrt_jax.semantics.attributes import Attributes

PHRASES = ("red wing", "long bill", "zzz")
NAMED = Attributes(PHRASES, PHRASES)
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
    assert load_attribute_vectors("glove", NAMED, tmp_path).tolist() == EXPECTED
    notes = capsys.readouterr().err
    assert "lacks: long, zzz" in notes
    assert "start at zero: zzz" in notes


@pytest.mark.parametrize("name", ["words.bin", "words.bin.gz", "words.vec.gz"])
def test_binary_and_compressed_files_read_the_same(tmp_path, name):
    content = ("4 2\n" + GLOVE).encode()
    if ".bin" in name:
        rows = (line.split() for line in GLOVE.splitlines())
        content = b"4 2\n" + b"".join(
            f"{word} ".encode() + np.array(numbers, "<f4").tobytes() + b"\n"
            for word, *numbers in rows
        )
    path = tmp_path / name
    path.write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    assert load_attribute_vectors(str(path), NAMED, tmp_path).tolist() == EXPECTED
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="damaged"):
        load_attribute_vectors(str(path), NAMED, tmp_path)


def test_a_sentence_model_gives_pytorchs_vectors_whatever_the_padding(tmp_path):
    folder = tiny_checkpoints.bert(tmp_path / "model")
    vectors = load_attribute_vectors(folder, NAMED, tmp_path)
    np.testing.assert_allclose(vectors[:, :2], tiny_checkpoints.BERT_OUTPUTS, atol=1e-4)
    alone = load_attribute_vectors(folder, Attributes(("zzz",), ("zzz",)), tmp_path)
    np.testing.assert_allclose(alone[0], vectors[2], atol=1e-5)
    with pytest.raises(InputError, match="not a standard BERT model"):
        load_attribute_vectors(tiny_checkpoints.dinov2(tmp_path / "x"), NAMED, tmp_path)


def test_an_array_is_taken_as_it_is(tmp_path):
    np.save(path := tmp_path / "vectors.npy", EXPECTED)
    assert load_attribute_vectors(str(path), NAMED, tmp_path).tolist() == EXPECTED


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
        load_attribute_vectors(str(path), NAMED, tmp_path)
