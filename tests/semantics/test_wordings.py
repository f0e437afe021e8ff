import numpy as np
import pytest

from hrt_jax.semantics.subjects import SUBJECTS, guess_subject
from hrt_jax.semantics.wordings import MAX_PASSAGES, are_codes, passages, wordings


def test_a_name_is_worded_without_its_number_and_underscores():
    assert wordings("001.Blue_Jay", "") == ["Blue Jay", "this is a photo of Blue Jay."]
    assert wordings("Gru\u0308nfink", "")[0] == "Grünfink"
    assert "Blue Jay bird" in wordings("Blue Jay", "bird")


@pytest.mark.parametrize(
    "text", ["A long tail. " * 200, "青い鳥で尾が長い。" * 150, "x" * 999]
)
def test_passages_are_short_and_lose_nothing(text):
    parts = passages(text)
    assert max(len(x.encode()) for x in parts) <= 260
    assert "".join(parts).replace(" ", "") == text.replace(" ", "")


def test_a_book_is_sampled_from_its_start_to_its_end():
    parts = passages(" ".join(map(str, range(20_000))))
    assert len(parts) == MAX_PASSAGES
    assert parts[0].startswith("0 1 ")
    assert parts[-1].endswith("19999")


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["OTU 417", "OTU 9"], True),
        (["PN-4471-B", "XJ220"], True),
        (["class_1", "Class_2"], True),
        (["001.Auk", "002.Jay"], False),
        (["speed limit 20", "stop"], False),
    ],
)
def test_codes_differ_only_in_words_with_digits(names, expected):
    assert are_codes(names) == expected


def test_a_subject_must_suit_half_of_the_names():
    def encode(texts):
        """A name `SUBJECT!` is near its subject, and less so near the next ones."""
        words = [x.removeprefix("this is a photo of ").strip("!.") for x in texts]
        places = np.array([SUBJECTS.index(word) for word in words])
        return np.exp(-np.abs(places[:, None] - np.arange(len(SUBJECTS))))

    assert guess_subject(["bird!", "bird!", "car!"], encode) == "bird"
    assert guess_subject(["bird!", "shoe!", "car!"], encode) == ""
