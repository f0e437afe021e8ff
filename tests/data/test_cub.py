import hashlib

import numpy as np
import pytest
import tiny_cub
from tasks import read, real_data

from hrt_jax.data import validation_task
from hrt_jax.errors import InputError


@pytest.fixture
def root(tmp_path):
    return tiny_cub.write(tmp_path)


def rows(task):
    """Each image's position, label, part and name, counted from 1 as in xlsa17."""
    parts = np.where(task.is_unseen[task.labels], "test_unseen", "test_seen")
    parts[task.train] = "trainval"
    assert sorted([*task.train, *task.test]) == list(range(len(parts)))
    names = [f"{path.parent.name}/{path.name}" for path in task.images]
    return list(
        zip(range(1, len(names) + 1), task.labels + 1, parts, names, strict=True)
    )


def test_images_and_classes_follow_the_splits_order(root):
    task = read("cub", root)
    assert rows(task) == [
        (
            index,
            tiny_cub.SPLIT_ORDER.index(name.split("/")[0]) + 1,
            tiny_cub.part_of(name),
            name,
        )
        for index, name in enumerate(tiny_cub.NAMES, 1)
    ]
    assert task.attributes.phrases == (
        "bill shape curved",
        "upper parts color gray",
        "wing pattern multi colored",
    )


def test_the_real_proposed_split():
    task = read("cub", real_data())
    table = "".join("\t".join(map(str, row)) + "\n" for row in rows(task))
    # Of the same table, made from the image list that MSDN's authors publish.
    expected = "a920c99a1e3ee224d8d25393e520e932eb7621bae81e398c927c25b3381d2841"
    assert hashlib.sha256(table.encode()).hexdigest() == expected
    assert (len(task.train), task.class_vectors.shape) == (7057, (200, 312))
    assert [len(fold) for fold in task.validation_folds] == [50, 50, 50]


def test_mirrors_with_crlf_stray_images_and_moved_attributes_read_the_same(root):
    expected = rows(read("cub", root))
    for path in root.rglob("*.txt"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    (root / "CUB_200_2011/images/001.Auk/B_10_rgb.jpg").touch()
    (root / "attributes.txt").rename(root / "CUB_200_2011/attributes.txt")
    assert rows(read("cub", root)) == expected


@pytest.mark.parametrize(
    ("file", "edit", "message"),
    [
        (
            "CUB_200_2011/images.txt",
            lambda x: x.partition(b"\n")[2],
            "29 images are listed",
        ),
        (
            "CUB_200_2011/images.txt",
            lambda x: x.replace(b"Auk", b"Owl"),
            "no class 001.Owl",
        ),
        (
            "CUB_200_2011/images.txt",
            lambda x: x.replace(b"005.Egret/C", b"001.Auk/F"),
            "line up",
        ),
        (
            "CUB_200_2011/images/003.Crow/C_1.jpg",
            None,
            "1 of CUB's 30 images are missing",
        ),
        ("attributes.txt", lambda x: x.partition(b"\n")[2], "2 attributes are named"),
        ("attributes.txt", None, "attributes.txt is missing"),
        (
            "xlsa17/data/CUB/att_splits.mat",
            lambda x: x[:300],
            "att_splits.mat is damaged",
        ),
    ],
)
def test_faults_are_named(root, file, edit, message):
    path = root / file
    path.write_bytes(edit(path.read_bytes())) if edit else path.unlink()
    with pytest.raises(InputError, match=message):
        read("cub", root)


def test_validation_uses_training_images_and_seen_classes_alone(root):
    task = read("cub", root)
    held_out = validation_task(task, 1, seed=0)
    assert set(held_out.images) == {task.images[index] for index in task.train}
    names = np.array(held_out.class_names)
    assert set(names) == set(tiny_cub.CLASSES) - set(tiny_cub.UNSEEN)
    assert list(names[held_out.is_unseen]) == tiny_cub.VALIDATION
    assert list(names[held_out.labels]) == [
        path.parent.name for path in held_out.images
    ]
    assert not held_out.is_unseen[held_out.labels[held_out.train]].any()
    assert (len(held_out.train), len(held_out.test)) == (8, 7)
    for name, vector in zip(names, held_out.class_vectors, strict=True):
        assert (vector == task.class_vectors[task.class_names.index(name)]).all()
    with pytest.raises(InputError, match="has 1 folds"):
        validation_task(task, 2, seed=0)
