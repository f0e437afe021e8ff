"""Nothing that is held out is trained on."""

import shutil

import numpy as np
import pytest
from PIL import Image
from tasks import read

from hrt_jax import api
from hrt_jax.data import copies, load_task
from hrt_jax.data.splits import validation_task
from hrt_jax.errors import InputError

SEEN = ["a", "b", "c", "d"]


def photo(*seed):
    """Blotches of several sizes, as a stand-in for a photo."""
    rng = np.random.default_rng(seed)
    layers = [
        Image.fromarray(rng.integers(256, size=(x, x, 3), dtype="u1")).resize(
            (203, 150)
        )
        for x in (4, 24)
    ]
    return Image.blend(*layers, 0.3)


def save(image, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)


@pytest.fixture
def root(tmp_path):
    for label, name in enumerate([*SEEN, "new"]):
        for number in range(6):
            save(photo(label, number), tmp_path / f"data/images/{name}/{number}.jpg")
    rows = "".join(f"{name},seen,{size}\n" for size, name in enumerate(SEEN))
    (tmp_path / "data/classes.csv").write_text(
        f"class,split,size\n{rows}new,unseen,2.5"
    )
    return tmp_path / "data"


def names(task, positions):
    return {
        "/".join(task.images[x].parts[-3:]).removeprefix("images/") for x in positions
    }


def trials(task, seed=0):
    return [task, *(validation_task(task, fold, seed=seed) for fold in (1, 2))]


def test_resized_and_resaved_copies_stay_on_one_side(root):
    (turned := Image.Exif())[0x0112] = 6
    for path in list(root.glob("images/[a-d]/*.jpg")):
        image = Image.open(path)
        for ending, copy, options in [
            ("small.jpg", image.resize((67, 50)), {}),
            ("poor.jpg", image, {"quality": 30}),
            ("square.webp", image.resize((224, 224)), {}),
            ("tagged.jpg", image.rotate(90, expand=True), {"exif": turned}),
            ("untagged.png", image.rotate(90, expand=True), {}),
        ]:
            save(copy, path.with_name(f"{path.stem} {ending}"), **options)
    for seed in range(3):
        task = read("custom", root, data__seed=seed)
        assert len(set(task.photos)) == 30
        for split in trials(task, seed):
            train, test = (
                {name[:3] for name in names(split, x)}
                for x in (split.train, split.test)
            )
            assert not train & test
            assert len(split.train) + len(split.test) == len(split.images)


def test_photos_from_a_fixed_camera_are_no_copies(tmp_path):
    rng, scene = np.random.default_rng(0), np.asarray(photo(0), float)
    paths = [tmp_path / f"{number}.png" for number in range(24)]
    for path in paths:
        save(Image.fromarray(rng.normal(scene, 9).clip(0, 255).astype("u1")), path)
    assert len(set(copies.photo_numbers(paths, np.arange(24) % 2, ""))) == 24


def test_thumbnails_are_made_once_and_never_stale(root, monkeypatch):
    before = read("custom", root).photos
    load, loaded = copies.load_thumbnails, []
    monkeypatch.setattr(
        copies, "load_thumbnails", lambda x: loaded.append(x) or load(x)
    )
    save(photo(0, 0).resize((99, 75)), root / "images/a/1.jpg")
    after = read("custom", root).photos
    assert loaded == [root / "images/a/1.jpg"]
    assert before[0] != before[1]
    assert after[0] == after[1]


def test_a_photo_in_two_classes_never_trains_and_tests(root):
    for number in range(3):
        for name in ("b", "new"):
            path = root / f"images/{name}/of a {number}.jpg"
            save(photo(0, number).resize((100, 75)), path)
    for seed in range(5):
        for split in trials(read("custom", root, data__seed=seed), seed):
            assert not set(split.photos[split.train]) & set(split.photos[split.test])
    assert len(set(read("custom", root).photos)) == 30


@pytest.mark.parametrize(
    "name",
    ["test", "Test_Images", "val", "2 - held out", "testset", "crow_test", "testA"],
)
@pytest.mark.parametrize("others", ["", "train"])
def test_a_subfolder_that_is_held_out_is_the_test_set(root, name, others):
    for folder in (root / "images" / x for x in "ab"):
        for number in range(6):
            place = folder / (name if number < 2 else others)
            place.mkdir(exist_ok=True)
            (folder / f"{number}.jpg").rename(place / f"{number}.jpg")
    save(photo(0, 0), root / "images/a" / others / "copy.png")
    task = read("custom", root)
    tested = names(task, task.test)
    assert {x for x in tested if x[0] in "ab"} == {
        f"{x}/{name}/{y}.jpg" for x in "ab" for y in (0, 1)
    }
    assert sum(x[0] in "cd" for x in tested) == 2
    assert np.bincount(task.labels[task.train]).tolist() == [4, 4, 5, 5]
    for trial in trials(task)[1:]:
        assert set(trial.labels[trial.train]) <= set(trial.labels[trial.test])


def test_other_subfolders_are_not_taken_for_test_sets(root):
    for name in ("testudo", "valley", "latest", "contest"):
        save(photo(*name.encode()), root / "images/a" / name / "0.jpg")
    tested = [read("custom", root, data__seed=seed) for seed in range(4)]
    assert not {
        x for x in set.intersection(*(names(x, x.test) for x in tested)) if x[0] == "a"
    }


def test_a_test_folder_that_is_a_second_link_is_held_out(root, tmp_path):
    save(photo(9), tmp_path / "elsewhere/0.jpg")
    for name in ("all", "test"):
        (root / "images/a" / name).symlink_to(tmp_path / "elsewhere")
    task = read("custom", root)
    assert "a/test/0.jpg" in names(task, task.test)
    assert "a/all/0.jpg" not in names(task, task.train)


def test_a_class_with_nothing_left_to_train_on_is_named(root):
    shutil.copytree(root / "images/a", root / "images/a/test")
    with pytest.raises(InputError, match="is a copy of a test image: a"):
        read("custom", root)
    for path in root.glob("images/a/*.jpg"):
        path.unlink()
    with pytest.raises(InputError, match=r"no images: a \(row 2\).*outside any test"):
        read("custom", root)


def test_a_sweep_over_data_seeds_keeps_one_test_set(root, tmp_path):
    fields = {"backbone.name": "random-filters", "backbone.image_size": 16}
    config = api.load_config("custom:closed_form", fields | {"data.root": root})
    entries = api.sweep(config, tmp_path / "sweep", {"data.seed": [1, 2]})
    final = load_task(api.TrainedRun(tmp_path / "sweep").config)
    ranked_on = []
    for entry in entries:
        trial = load_task(api.TrainedRun(tmp_path / "sweep" / entry["workdir"]).config)
        assert not set(trial.images) & {final.images[x] for x in final.test}
        ranked_on.append(names(trial, trial.test))
    assert ranked_on[0] != ranked_on[1]
