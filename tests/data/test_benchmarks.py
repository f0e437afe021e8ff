"""SUN, AWA2, NABirds and the SCS and SCE splits: tiny copies, and the real files."""

import hashlib

import numpy as np
import pytest
import scipy.io
import tiny_cub
from PIL import Image
from tasks import read, real_data, run, weights

from hrt_jax import api
from hrt_jax.data.benchmarks import category_splits, xlsa17
from hrt_jax.data.benchmarks.category_splits import (
    CUB_UNSEEN,
    NABIRDS_NODES,
    NABIRDS_UNSEEN,
)
from hrt_jax.errors import InputError
from hrt_jax.training.parts import locator

FILES = ["sun_aakbdcgfpksytcwj.jpg", "antelope_10001.jpg", "x.jpg", "y.jpg", "z.JPG"]


def write_image(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new(
        "RGB", (4, 4), tuple(hashlib.md5(path.as_posix()[-30:].encode()).digest()[:3])
    ).save(path)


def write_proposed(root, name, images, folder_of):
    """The last class is unseen. Classes are not in their folders' order."""
    names = sorted(f"{x}/{file}" for x in folder_of.values() for file in FILES)
    for image in names:
        write_image(root / images / image)
    *_, unseen = folder_of.values()
    parts = [
        "test_unseen"
        if x.startswith(unseen)
        else "test_seen"
        if "/x." in x
        else "trainval"
        for x in names
    ]
    vectors = np.arange(3.0 * len(folder_of)).reshape(3, -1) - 1
    tiny_cub.write_split(root / "xlsa17/data" / name, list(folder_of), vectors, parts)


def write_lines(path, pairs):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{key} {value}\n" for key, value in pairs))


def test_sun(tmp_path):
    folders = {
        "zoo": "z/zoo",
        "abbey": "a/abbey",
        "airport_entrance": "a/airport/entrance",
    }
    write_proposed(tmp_path, "SUN", "images", folders)
    (tmp_path / "SUNAttributeDB").mkdir()
    names = np.array(
        [["sailing/ boating"], ["wood (not part of a tree)"], ["man-made"]], object
    )
    scipy.io.savemat(tmp_path / "SUNAttributeDB/attributes.mat", {"attributes": names})
    task = read("sun", tmp_path)
    assert task.labels.tolist() == [1] * 5 + [2] * 5 + [0] * 5
    assert task.attributes.phrases == ("sailing boating", "wood", "man made")

    np.save(words := tmp_path / "words.npy", [[1, 0], [1, 2], [0, 0]])
    flags = [
        f"--config.data.root={tmp_path}",
        f"--config.semantics.attribute_vectors={words}",
    ]
    results = run(tmp_path / "run", "--config=sun:released", *flags)
    assert (results["zsl_top1"], results["gamma"]) == (100, 1.5)
    assert all(np.isfinite(x).all() for x in weights(tmp_path / "run").values())


def test_awa2(tmp_path, config_of):
    folders = {x: x for x in ("zebra", "antelope", "killer+whale")}
    write_proposed(tmp_path, "AWA2", "Animals_with_Attributes2/JPEGImages", folders)
    (tmp_path / "Animals_with_Attributes2/predicates.txt").write_text(
        "     1\tblack\r\n     2\ttoughskin\r\n     3\tfast\r\n"
    )
    task = read("awa2", tmp_path)
    assert task.class_vectors[0].tolist() == [0, 2, 5]  # -1 means missing.
    assert task.attributes.phrases == ("black", "tough skin", "fast")
    flags = [
        f"--config.data.root={tmp_path}",
        "--config.semantics.attribute_vectors=random",
    ]
    assert run(tmp_path / "run", "--config=awa2:released", *flags)["gamma"] == 1.8
    assert config_of("awa2").train.images_per_class == 2


def test_a_release_with_leaky_validation_positions_leaks_nothing(tmp_path):
    path = tiny_cub.write(tmp_path) / "xlsa17/data/CUB/att_splits.mat"
    content = {x: y for x, y in scipy.io.loadmat(path).items() if x[0] != "_"}
    scipy.io.savemat(path, content | {"val_loc": content["test_seen_loc"]})
    (path.parent / "valclasses1.txt").unlink()
    task = read("cub", tmp_path)
    held_out = read("cub", tmp_path, data__validation_fold=1)
    assert not set(held_out.images) & {task.images[x] for x in task.test}


def test_cubs_category_splits_need_no_xlsa17(tmp_path):
    folder = tmp_path / "CUB_200_2011"
    classes = [f"{number:03d}.Bird" for number in range(1, 201)]
    images = [f"{name}/a.jpg" for name in reversed(classes)]
    for name in images:
        write_image(folder / "images" / name)
    for file, names in {
        "images": images,
        "classes": classes,
        "attributes": "ab",
    }.items():
        write_lines(folder / f"{file}.txt", enumerate(names, 1))
    write_lines(
        folder / "attributes/class_attribute_labels_continuous.txt",
        enumerate(range(200)),
    )
    for split, count, first in [("scs", 50, 1), ("sce", 40, 161)]:
        task = read("cub", tmp_path, data__split=split)
        assert (len(task.test), len(task.train)) == (count, 200 - count)
        assert task.images[task.test[-1]].parent.name == f"{first:03d}.Bird"
        assert task.class_vectors[task.labels[0]].tolist() == [199, 199]
    with pytest.raises(InputError, match="Known: proposed, scs, sce"):
        read("cub", tmp_path, data__split="easy")


@pytest.fixture(scope="module")
def nabirds(tmp_path_factory):
    """Each species has a male leaf, and the first a female one too."""
    root = tmp_path_factory.mktemp("nabirds")
    parents = {2000 + node: node for node in sorted(NABIRDS_NODES)} | {3000: 23}
    for file, pairs in {
        "hierarchy": [*parents.items(), *((node, 0) for node in NABIRDS_NODES)],
        "classes": [
            (node, f"Common Bird{node}") for node in [0, *NABIRDS_NODES, *parents]
        ],
        "images": [(f"id-{leaf}", f"{leaf}/a.jpg") for leaf in parents],
        "image_class_labels": [(f"id-{leaf}", leaf) for leaf in reversed(parents)],
    }.items():
        write_lines(root / f"nabirds/{file}.txt", pairs)
    for leaf in parents:
        write_image(root / f"nabirds/images/{leaf}/a.jpg")
    (root / "nabirds/parts").mkdir()
    points = ((f"id-{x} {y}", f"1 1 {int(y != 8)}") for x in parents for y in range(11))
    write_lines(root / "nabirds/parts/part_locs.txt", points)
    write_lines(root / "words.txt", ((f"bird{x}", f"{x} 1") for x in NABIRDS_NODES))
    return root


@pytest.mark.parametrize(
    ("split", "unseen"), [("", "Common Bird44"), ("sce", "Common Bird31")]
)
def test_nabirds_merges_leaves_into_species_described_by_their_names(
    nabirds, split, unseen
):
    words = str(nabirds / "words.txt")
    task = read(
        "nabirds", nabirds, data__split=split, semantics__attribute_vectors=words
    )
    assert (len(task.class_names), task.is_unseen.sum()) == (404, 81)
    assert task.class_names[task.is_unseen.argmax()] == unseen
    assert task.labels[0] == task.labels[-1] == 0
    assert task.class_vectors[0].tolist() == [23, 1]


def test_nabirds_trains_on_six_parts_and_explains_by_them(
    nabirds, tmp_path, monkeypatch
):
    monkeypatch.setattr(locator, "STEPS", 100)
    flags = [f"--config.data.root={nabirds}", "--config.backbone.image_size=32"]
    flags += [f"--config.semantics.attribute_vectors={nabirds / 'words.txt'}"]
    flags += ["--config.train.min_epoch_steps=1"]
    results = run(tmp_path, "--config=nabirds_s2ga", *flags)
    assert results["locator_accuracy"] is not None
    [found] = api.explain(api.TrainedRun(tmp_path), nabirds / "nabirds/images/3000")
    assert {x.name for x in found.terms} == {"head", "back", "belly", "breast", "wing"}


def test_a_benchmarks_classes_can_come_from_a_table_or_a_matrix(nabirds, tmp_path):
    rows = "".join(f"common_bird_{x},{x}\n" for x in [5000, *sorted(NABIRDS_NODES)])
    (table := tmp_path / "mine.csv").write_text("class,size\n" + rows)
    scipy.io.savemat(
        matrix := tmp_path / "TFIDF.mat", {"PredicateMatrix": NABIRDS_NODES[:, None]}
    )
    for path in (table, matrix):
        task = read("nabirds", nabirds, semantics__class_vectors=str(path))
        seen = ~task.is_unseen
        assert (
            np.corrcoef(task.class_vectors[seen, 0], NABIRDS_NODES[seen])[0, 1] > 0.9999
        )
    with pytest.raises(InputError, match="random knows no words"):
        read("nabirds", nabirds, semantics__attribute_vectors="random")
    with pytest.raises(InputError, match="through a form"):
        read("nabirds", tmp_path)


def test_the_class_numbers_are_the_published_ones():
    for folder, name, unseen in [
        ("CUB2011", "", CUB_UNSEEN),
        ("NABird", "_NABird", NABIRDS_UNSEEN),
    ]:
        for split, level in zip(category_splits.SPLITS, ("easy", "hard"), strict=True):
            path = (
                real_data()
                / f"ZSL_GAN/data/{folder}/train_test_split{name}_{level}.mat"
            )
            assert (
                scipy.io.loadmat(path)["test_cid"].ravel().tolist()
                == unseen[split].tolist()
            )


@pytest.mark.parametrize(
    ("split", "counts"), [("scs", (8855, 2933)), ("sce", (9410, 2378))]
)
def test_the_real_cub_by_category(split, counts):
    task, proposed = (read("cub", real_data(), data__split=x) for x in (split, ""))
    assert (len(task.train), len(task.test)) == counts
    order = np.argsort(proposed.class_names)
    np.testing.assert_array_equal(task.class_vectors, proposed.class_vectors[order])


@pytest.mark.parametrize(
    ("name", "counts"), [("SUN", (10320, 2580, 1440)), ("AWA2", (23527, 5882, 7913))]
)
def test_the_real_split_files(name, counts):
    paths = list(real_data().glob(f"xlsa17*/data/{name}"))
    assert paths
    for split in map(xlsa17.read_split, paths):
        assert (
            tuple(map(len, (split.train, split.test_seen, split.test_unseen))) == counts
        )
