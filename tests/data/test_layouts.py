"""Images are taken where they lie."""

import numpy as np
import pytest
from PIL import Image

from hrt_jax import api
from hrt_jax.data import load_task
from hrt_jax.semantics.tables import table


@pytest.fixture
def lay_out(tmp_path):
    def lay_out(images, tables=None, /, **fields):
        """Returns each image's class and part, by its path. `fields` are below data."""
        rng = np.random.default_rng(0)
        for name in images.split():
            (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(rng.integers(256, size=(8, 8, 3), dtype="u1")).save(path)
        for name, text in (tables or {}).items():
            (tmp_path / name).write_text(text.replace(" ", "\n"))
        paths = {
            f"data.{x}": y if x == "classes" else tmp_path / y
            for x, y in (fields or {"root": ""}).items()
        }
        task = lay_out.task = load_task(
            api.load_config("custom", paths), reads_text=True
        )
        return {
            str(path.relative_to(tmp_path)): task.class_names[label]
            + "?" * (row in task.test)
            for row, (path, label) in enumerate(
                zip(task.images, task.labels, strict=True)
            )
        }

    return lay_out


@pytest.mark.parametrize(
    ("training", "tested"),
    [
        (["."], ["test"]),
        (["images"], ["val"]),
        (["train", "val"], ["test"]),
        (["Training"], ["Testing"]),
        (["data/train_val"], ["data/test_seen"]),
        (["train_set"], ["valid"]),
        (["seg_train/seg_train"], ["seg_test/seg_test"]),
        (["images/train", "images/val"], ["images/test"]),
    ],
)
def test_a_given_test_part_is_the_whole_test_set(lay_out, training, tested):
    expected = {
        f"{folder}/{name}/{number}.png".removeprefix("./"): name
        for folder in training
        for name in ("ash", "elm")
        for number in range(5)
    } | {f"{tested[0]}/ash/0.png": "ash?"}
    assert lay_out(" ".join(expected)) == expected


def test_a_class_may_be_named_like_a_part(lay_out):
    found = lay_out("train_station/a/1.png test_tube/a/1.png")
    assert set(found.values()) == {"train_station", "test_tube"}


def test_the_table_tells_a_class_named_train_from_the_part(lay_out):
    expected = {"train/a/1.png": "train", "train/b/1.png": "train", "bus/1.png": "bus"}
    assert lay_out(" ".join(expected), {"classes.csv": "class bus train"}) == expected


@pytest.mark.parametrize(
    "labels",
    [
        "file,label 01.png,ash 02.png,elm 03.png,Ash",
        "01.png,ash 02.png,elm 03.png,ash",
        ",breed,id 0,ash,1 1,elm,2 2,ash,3",
        r"path,by,kind[name] C:\\my\\01.PNG,me,ash ./02.png,you,elm x/03.png,me,ash",
        "image,ash,elm 01,1,0 02,0,1 03,1,0",
    ],
)
@pytest.mark.parametrize("folder", ["", "images/", "photos/"])
def test_a_flat_folder_and_a_table_of_labels(lay_out, labels, folder):
    expected = {f"{folder}0{x}.png": y for x, y in enumerate(["ash", "elm", "ash"], 1)}
    assert lay_out(" ".join(expected), {"labels.csv": labels}) == expected


def test_labels_may_say_which_images_are_tested(lay_out):
    labels = "file,label,split a.png,ash,train b.png,elm,val c.png,ash,test"
    found = lay_out("a.png b.png c.png", {"data.csv": labels})
    assert found == {"a.png": "ash", "b.png": "elm", "c.png": "ash?"}


@pytest.mark.parametrize("has_answers", [True, False])
def test_kaggles_tables(lay_out, has_answers):
    tables = {
        "train.csv": "id,label 1,7 2,8",
        "test.csv": "id,label 1,8" if has_answers else "id 1",
        "sample_submission.csv": "id,label 1,7",
    }
    found = lay_out("train/1.png train/2.png test/1.png", tables)
    answers = {"test/1.png": "8?"} if has_answers else {}
    assert found == {"train/1.png": "7", "train/2.png": "8"} | answers


@pytest.mark.parametrize(
    "tables",
    [
        {"l.csv": "f,label,is_test 1.png,ash,False 2.png,elm,False 3.png,ash,True"},
        {"labels.csv": "f,label,is_training 1.png,ash,1 2.png,elm,1 3.png,ash,0"},
        {
            "labels.csv": "f,label 1.png,ash 2.png,elm 3.png,ash",
            "s.csv": "f,s 3.png,test",
        },
        {"train.csv": "f,label 1.png,ash 2.png,elm", "test.csv": "f,label 3.png,ash"},
    ],
)
@pytest.mark.parametrize("folders", [("", ""), ("images/ash/", "images/elm/")])
def test_no_listed_test_image_is_trained_on(lay_out, tables, folders):
    ash, elm = folders
    expected = {f"{ash}1.png": "ash", f"{elm}2.png": "elm", f"{ash}3.png": "ash?"}
    assert lay_out(" ".join(expected), tables) == expected


@pytest.mark.parametrize(
    "tables",
    [
        {"train_test.csv": "f,label my_train/1,ash my_train/2,elm my_test/1,elm"},
        {
            "my_train/_classes.csv": "f,ash,elm 1.png,1,0 2.png,0,1",
            "my_test/_classes.csv": "f,ash,elm 1.png,0,1",
        },
    ],
)
def test_a_labelled_test_folder_is_tested_on(lay_out, tables):
    expected = {
        "my_train/1.png": "ash",
        "my_train/2.png": "elm",
        "my_test/1.png": "elm?",
    }
    assert lay_out(" ".join(expected), tables) == expected


def test_a_test_image_does_not_stand_in_for_a_lost_one(lay_out):
    tables = {"train.csv": "f,label 1.png,ash 2.png,elm 3.png,elm"}
    with pytest.raises(api.InputError, match=r"not below.*3\.png"):
        lay_out("train/1.png train/2.png test/3.png", tables)


def test_parts_without_labels_are_no_classes(lay_out):
    with pytest.raises(api.InputError, match="are no classes"):
        lay_out("train/cat.0.png test1/1.png")


@pytest.mark.parametrize(
    "other", ["kind,n ash,1 elm,2", "f,by 1.png,me 2.png,you 3.png,me"]
)
def test_other_tables_leave_class_folders_alone(lay_out, other):
    expected = {"ash/1.png": "ash", "ash/2.png": "ash", "elm/3.png": "elm"}
    tables = {"classes.csv": "class ash elm", "other.csv": other}
    assert lay_out(" ".join(expected), tables) == expected


def test_labels_win_over_folders_that_mix_classes(lay_out):
    labels = "f,label 1.png,3.0 2.png,4.0 3.png,3.0 4.png,4.0 5.png,NA"
    found = lay_out(
        "images/a/1.png images/a/2.png images/b/3.png images/b/4.png images/b/5.png",
        {"labels.csv": labels},
    )
    assert list(found.values()) == ["3", "3", "4", "4"]


def test_a_table_named_classes_may_be_the_labels(lay_out):
    labels = "file,class a.png,ash b.png,elm c.png,ash"
    assert set(lay_out("a.png b.png c.png", {"classes.csv": labels}).values()) == {
        "ash",
        "elm",
    }


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("f,label a.png,ash b.png,elm z.png,elm", r"not below.*z.png \(row 4\)"),
        ("f,label a.png,ash b.png,elm a.png,elm", "two labels.*: a.png"),
        ("f,p,q a.png,ash,x b.png,elm,y", r"any of p, q.*\[name\]"),
        ("f,label,split a.png,ash,train b.png,elm,tset", "split has tset"),
        ("f,label,split a.png,ash,0 b.png,elm,2", "split has 0, 2"),
    ],
)
def test_faults_in_labels_are_named(lay_out, labels, message):
    with pytest.raises(api.InputError, match=message):
        lay_out("a.png b.png", {"labels.csv": labels})


def test_a_table_and_images_in_different_places(lay_out):
    tables = {"traits.csv": "tree,age ash,10 elm,20 fir,15"}
    found = lay_out(
        "p/q/ash/1.png p/q/elm/1.png", tables, table="traits.csv", images="p/q"
    )
    assert set(found.values()) == {"ash", "elm"}
    assert lay_out.task.class_vectors.tolist() == [[0], [1], [0.5]]


def test_numbered_classes_have_padded_folders_and_their_names_are_read(lay_out):
    tables = {"classes.csv": "id,name 1,ash 2,elm 10,fir"}
    assert set(lay_out("001/a.png 010/a.png", tables).values()) == {"1", "10"}
    assert lay_out.task.attributes.descriptions["2"] == "elm"


def test_rows_without_images_can_be_left_out(lay_out, monkeypatch):
    images, tables = (
        "ash/1.png fir/1.png",
        {"classes.csv": "class,age ash,1 elm,? fir,3"},
    )
    lay_out(images, tables)
    assert lay_out.task.is_unseen.tolist() == [False, True, False]
    lay_out(images, tables, root="", classes="with_images")
    assert lay_out.task.class_names == ("ash", "fir")
    monkeypatch.setattr(table, "MAX_CLASSES", 2)
    lay_out(images, tables)
    assert lay_out.task.class_names == ("ash", "fir")
