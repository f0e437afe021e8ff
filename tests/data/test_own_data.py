"""configs/custom.py on a user's folder."""

import itertools
import json
import shutil

import numpy as np
import pytest
from PIL import Image
from tasks import fails, read, run, weights

from hrt_jax import api, evaluate
from hrt_jax.data.splits import validation_folds, validation_task
from hrt_jax.errors import InputError
from hrt_jax.experiments.retrieve import retrieve
from hrt_jax.inference.trained_run import TrainedRun
from hrt_jax.runs.checkpoints import Checkpoints

COLOURS = dict(
    zip(
        ["Blue", "Green", "Cyan", "Red", "Magenta", "Pale Yéllow"],
        list(itertools.product((0, 1), repeat=3))[1:7],
        strict=True,
    )
)
UNSEEN = ["Cyan", "Magenta"]


def write_images(folder, colour, count=10):
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(list(folder.name.encode()))
    for number in range(count):
        pixels = 200 * np.array(colour) + rng.integers(50, size=(16, 16, 3))
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{number}.png")


def write(root):
    rows = ["class,split,red,green,blue"]
    for name, colour in COLOURS.items():
        write_images(root / "images" / name, colour)
        split = "unseen" if name in UNSEEN else "seen"
        rows.append(",".join([name, split, *map(str, colour)]))
    (root / "classes.csv").write_text("\n".join(rows), "utf-8")
    return root


def edit_table(root, edit):
    path = root / "classes.csv"
    path.write_text(edit(path.read_text("utf-8")), "utf-8")


def train(root, workdir, *flags):
    return run(
        workdir, "--config=custom:hrt_plus", f"--config.data.root={root}", *flags
    )


@pytest.fixture
def root(tmp_path):
    return write(tmp_path / "data")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    return folder / "run", train(write(folder / "data"), folder / "run")


def test_six_classes_and_three_attributes_are_learned(finished, capsys):
    workdir, results = finished
    assert (results["zsl_top1"], results["gzsl_h"]) == (100, 100)
    assert results["zsl_top1_estimate"] > 50
    assert (results["gamma_chosen_on"], results["estimate_classes"]) == (
        "validation",
        2,
    )
    evaluate.main([f"--workdir={workdir}", "--json"])
    assert json.loads(capsys.readouterr().out) == results
    assert not (workdir / "validation").exists()


@pytest.mark.parametrize("change", ["other images", "no images", "no classes"])
def test_unseen_classes_change_no_weight_and_no_gamma(
    finished, root, tmp_path, capsys, change
):
    for name in UNSEEN:
        shutil.rmtree(root / "images" / name)
        if change == "other images":
            write_images(root / "images" / name, (1, 1, 1), count=3)
            shutil.copy(root / "images/Red/0.png", root / "images" / name / "copy.png")
    if change == "no classes":
        edit_table(
            root, lambda x: "\n".join(y for y in x.split("\n") if "unseen" not in y)
        )
    results = train(root, tmp_path / "run")
    np.testing.assert_equal(weights(tmp_path / "run"), weights(finished[0]))
    for key in ("gamma", "zsl_top1_estimate"):
        assert results[key] == finished[1][key]
    assert (results["zsl_top1"] is None) == (change != "other images")
    out, notes = capsys.readouterr()
    assert "Estimate, from seen classes" in out
    assert ("same image is in two classes" in notes) == (change == "other images")


def test_a_run_stopped_in_validation_ends_as_an_unbroken_one(
    finished, root, tmp_path, monkeypatch
):
    save = Checkpoints.save

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "save", save_and_stop)
        with pytest.raises(SystemExit, match="130"):
            train(root, tmp_path / "run")
    assert train(root, tmp_path / "run")["gamma"] == finished[1]["gamma"]
    np.testing.assert_equal(weights(tmp_path / "run"), weights(finished[0]))


def test_one_attribute_and_nothing_to_hold_out(tmp_path, capsys):
    for name, level in {"dark": 0, "light": 1}.items():
        write_images(tmp_path / "data/images" / name, (level,) * 3, count=1)
    (tmp_path / "data/classes.csv").write_text("class,light\ndark,0\nlight,1\ndim,.5")
    results = train(tmp_path / "data", tmp_path / "run")
    assert results["gzsl_seen"] is None
    assert not {"gamma_chosen_on", "zsl_top1_estimate"} & results.keys()
    assert "too few classes or images to choose gamma" in capsys.readouterr().err


def test_new_classes_are_embedded_by_the_runs_transform(finished, tmp_path):
    (path := tmp_path / "new.csv").write_text(
        "class,Blue,red,green\nOlive,no,0.5,0.5\n"
    )
    [(name, vector)] = api.embed_classes(finished[0], path).items()
    assert (name, vector.tolist()) == ("Olive", [0.5, 0.5, 0])


def test_vectors_that_differ_by_rounding_alone_are_the_runs_own(finished, root):
    flags = [f"--workdir={finished[0]}", f"--config.data.root={root}"]
    edit_table(root, lambda x: x.replace("Cyan,unseen,0", "Cyan,unseen,0.000002"))
    evaluate.main(flags)
    edit_table(root, lambda x: x.replace("0.000002", "0.002"))
    with fails("have changed: class_vectors"):
        evaluate.main(flags)


def listed(task):
    parts = np.isin(np.arange(len(task.images)), task.train)
    names = [path.stem for path in task.images]
    return list(zip(names, task.labels, parts, strict=True))


def test_spellings_links_and_stray_files_change_nothing(root, tmp_path):
    expected = listed(read("custom", root))
    assert sum(is_train for _, _, is_train in expected) == 4 * 8
    images = (root / "images").rename(root / "Images")
    (images / "Pale Yéllow").rename(images / "006.pale_yellow")
    edit_table(root, lambda x: x.replace("Green,", "2. Green,"))
    (images / "Red").rename(tmp_path / "elsewhere")
    (images / "RED").symlink_to(tmp_path / "elsewhere")
    (images / "Blue/loop").symlink_to(images)
    (images / "Blue/0.png").rename(images / "Blue/0.PNG")
    for stray in (
        *(".DS_Store", "cover.jpg", "Blue/._1.png", "Blue/Thumbs.db", "Blue/notes.txt"),
        *("Blue/.ipynb_checkpoints/1.png", "__MACOSX/Blue/1.png", "Empty/.keep"),
    ):
        (images / stray).parent.mkdir(parents=True, exist_ok=True)
        (images / stray).touch()
    assert listed(read("custom", root)) == expected


def test_without_a_split_column_a_class_without_images_is_unseen(root):
    shutil.rmtree(root / "images/Cyan")
    edit_table(
        root,
        lambda x: x.replace("split,", "").replace("unseen,", "").replace("seen,", ""),
    )
    assert read("custom", root).is_unseen.tolist() == [x == "Cyan" for x in COLOURS]


@pytest.mark.parametrize("seed", range(5))
def test_subfolders_and_copies_stay_on_one_side_of_every_split(root, seed):
    for name, colour in COLOURS.items():
        folder = root / "images" / name
        for burst, count in {"a": 6, "b": 5, "c/morning": 2, "c/noon": 2}.items():
            write_images(folder / burst, colour, count)
        for path in folder.glob("*.png"):
            shutil.copy(path, folder / f"copy of {path.name}")

    def units(task, positions):
        paths = (task.images[x].relative_to(root / "images") for x in positions)
        return {(x.parts[0], x.parts[1].removeprefix("copy of ")) for x in paths}

    task = read("custom", root, data__seed=seed)
    for split in (task, *(validation_task(task, x, seed=seed) for x in (1, 2))):
        assert not units(split, split.train) & units(split, split.test)
        assert set(split.labels[split.train]) <= set(split.labels[split.test])


def test_a_class_of_two_large_subfolders_gives_the_smaller_to_testing(root):
    shutil.rmtree(root / "images/Red")
    write_images(root / "images/Red/a", (1, 0, 0), 6)
    write_images(root / "images/Red/b", (1, 0, 0), 5)
    task = read("custom", root)
    tested = [task.images[x].parent.name for x in task.test if task.labels[x] == 3]
    assert tested == ["b"] * 5


@pytest.mark.parametrize(
    ("seen", "sizes"), [(2, []), (3, [1, 1, 1]), (5, [3, 2]), (10, [3, 3, 2, 2])]
)
def test_drawn_folds_share_out_the_seen_classes(tmp_path, seen, sizes):
    for number in range(seen):
        write_images(tmp_path / f"images/{number}", (0, 0, 0), 1)
    rows = "".join(f"{number},{number}\n" for number in range(seen + 2))
    (tmp_path / "classes.csv").write_text("class,size\n" + rows)
    folds = validation_folds(read("custom", tmp_path), seed=0)
    assert [len(fold) for fold in folds] == sizes
    assert sorted(itertools.chain(*folds)) == list(range(sum(sizes)))


def test_validation_fits_the_scales_without_its_unseen_classes(root):
    edit_table(root, lambda x: x.replace("seen,1,", "seen,5,", 1))
    task = read("custom", root)
    for fold in (1, 2):
        held_out = validation_task(task, fold, seed=0)
        assert set(held_out.class_vectors[~held_out.is_unseen].ravel()) == {0, 1}


def test_identical_classes_are_named(root, capsys):
    edit_table(root, lambda x: x + "\nNavy,unseen,0,0,1")
    read("custom", root)
    assert "tell them apart: (Blue, Navy)" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda x: (x / "images/Green").rename(x / "images/Gren"), "Gren .is it Green"),
        (lambda x: shutil.rmtree(x / "images/Red"), "no images: Red .row 5"),
        (lambda x: shutil.rmtree(x / "images"), "no folder .*images"),
        (lambda x: (x / "Classes.xlsx").touch(), "classes.csv and Classes.xlsx"),
        (
            lambda x: (x / "classes.csv").rename(x / "classes.numbers"),
            "If classes.numbers describes the classes",
        ),
        (
            lambda x: edit_table(x, lambda y: y.replace(",seen", ",unseen", 3)),
            "two seen",
        ),
        (
            lambda x: shutil.copytree(x / "images/Red", x / "images/7.Red"),
            "both match Red",
        ),
        (shutil.rmtree, "no folder"),
    ],
)
def test_faults_in_the_folder_are_named(root, damage, message):
    damage(root)
    with pytest.raises(InputError, match=message):
        read("custom", root)


def test_unreadable_images_stop_the_command_before_it_writes(root, tmp_path):
    (root / "images/Red/3.png").write_text("lost")
    (root / "images/Cyan/phone.HEIC").write_text("ftypheic")
    with fails("2 of the images.*Cyan/phone.HEIC.*Red/3.png"):
        train(root, tmp_path / "run")
    assert not (tmp_path / "run").exists()
    with fails("config.data.root=FOLDER"):
        run(tmp_path / "run", "--config=custom:hrt_plus")


def test_images_are_retrieved_by_some_attributes(finished, root):
    query = {"Red": "yes", "green": "0", "blue": "no"}
    [ranking] = retrieve(
        TrainedRun(finished[0]), [root], attributes=query, top=10
    ).values()
    assert {path.parent.name for path, _ in ranking} == {"Red"}
    [ranking] = retrieve(
        TrainedRun(finished[0]), [root], attributes={"red": "1"}, top=10
    ).values()
    assert all(COLOURS[path.parent.name][0] for path, _ in ranking)
