"""predict and explain, as commands and from Python."""

import csv
import io
import json
import shutil
import subprocess
import sys

import jax
import numpy as np
import pytest
import shapes
from tasks import fails

from hrt_jax import api, predict
from hrt_jax.data import load_task
from hrt_jax.evaluation.metrics import per_class_accuracy
from hrt_jax.evaluation.probabilities import (
    best_temperature,
    calibration_error,
    confidences,
    probabilities,
)

every_model = pytest.mark.parametrize("model", shapes.MODELS)


def error_at(temperature, scores, labels):
    is_right = scores.argmax(axis=1) == labels
    return calibration_error(confidences(scores, temperature), is_right)


@pytest.fixture
def command(run_of, capsys):
    def command(*flags, model="closed_form"):
        workdir = run_of(model)
        capsys.readouterr()
        predict.main([f"--workdir={workdir}", *map(str, flags)])
        return capsys.readouterr().out

    return command


@every_model
def test_new_combinations_are_recognised(run_of, shapes_root, tmp_path, model):
    if model == "dazle":  # Six classes teach it attributes only by regression.
        regression = {"loss.weights.regression": 0.033}
        workdir = shapes.train(model, shapes_root, tmp_path, regression)
    else:
        workdir = run_of(model)
    results = api.TrainedRun(workdir).results
    assert results["zsl_top1"] >= 80
    # One part tells the unseen classes apart. Against the seen ones, it takes both.
    assert results["ausuc"] >= 80


@every_model
def test_predictions_agree_with_the_results(run_of, model):
    run = api.TrainedRun(run_of(model))
    task = load_task(run.config)
    found = list(api.predict(run, [task.images[x] for x in task.test], top=0))
    guesses = np.array([run.class_names.index(x.classes[0]) for x in found])
    labels = task.labels[task.test]
    for key, side in {"gzsl_unseen": True, "gzsl_seen": False}.items():
        own = task.is_unseen[labels] == side
        assert per_class_accuracy(guesses[own], labels[own]) == run.results[key]
    assert "temperature" in run.results
    logs = np.log(
        [[x.probabilities[x.classes.index(y)] for y in run.class_names] for x in found]
    )
    error = error_at(1.0, logs, labels)
    assert error == pytest.approx(run.results["calibration_error"], abs=0.01)


@every_model
def test_the_reasons_add_up_to_the_scores_behind_the_probabilities(
    run_of, shapes_root, model
):
    run, images = api.TrainedRun(run_of(model)), sorted(shapes_root.rglob("0.png"))
    pairs = zip(api.explain(run, images), api.predict(run, images), strict=True)
    for found, prediction in pairs:
        assert found.prediction.classes == prediction.classes
        lead = run.temperatures.all * np.log(np.divide(*prediction.probabilities[:2]))
        reasons = sum(x.margin for x in found.terms) + found.whole_image + found.gamma
        assert [reasons, np.subtract(*found.scores)] == pytest.approx(
            [lead, lead], abs=1e-4
        )
        count = {"closed_form": 0, "s2ga": 1}.get(model, len(shapes.ATTRIBUTES))
        sums = [x.attention.sum() for x in found.terms]
        assert sums == pytest.approx([1] * count, abs=1e-5)


@every_model
def test_a_table_of_the_unseen_classes_gives_the_zero_shot_accuracy(
    run_of, shapes_root, tmp_path, model
):
    run = api.TrainedRun(run_of(model))
    # Under new names, and with the columns in another order and spelling.
    kinds = {f"new {x}": shapes.KINDS[x] for x in shapes.UNSEEN}
    rows = [x.split(",") for x in shapes.table(kinds).splitlines()]
    rows[0] = [x.upper().replace(" ", "_") for x in rows[0]]
    (path := tmp_path / "new.csv").write_text(
        "\n".join(";".join([x[0], *x[:1:-1]]) for x in rows)
    )
    folders = [shapes_root / "images" / x for x in shapes.UNSEEN]
    found = list(api.predict(run, folders, classes=path))
    assert all(sorted(x.classes) == sorted(kinds) for x in found)
    right = [x.classes[0] == f"new {x.image.parent.name}" for x in found]
    assert 100 * np.mean(right) == pytest.approx(run.results["zsl_top1"])
    # Accuracies of 100 agree whatever the scores, so compare those too.
    by_table = api.retrieve(run, folders, classes=path)
    by_run = api.retrieve(run, folders, classes=shapes_root / "classes.csv")
    for name in shapes.UNSEEN:
        expected = pytest.approx(dict(by_run[name]), abs=1e-4)
        assert dict(by_table[f"new {name}"]) == expected


@pytest.mark.parametrize("model", ["hrt", "dazle"])
def test_logits_are_retrieved_from_the_seen_classes_mean(run_of, shapes_root, model):
    run = api.TrainedRun(run_of(model))
    found = api.retrieve(run, shapes_root, classes=shapes_root / "classes.csv")
    seen = [dict(found[name]) for name in shapes.KINDS if name not in shapes.UNSEEN]
    means = [np.mean([scores[path] for scores in seen]) for path in seen[0]]
    np.testing.assert_allclose(means, 0, atol=1e-4)
    best = [
        path.parent.name == name
        for name in shapes.UNSEEN
        for path in [x for x, _ in found[name] if x.parent.name in shapes.UNSEEN][:10]
    ]
    assert 100 * np.mean(best) == pytest.approx(run.results["retrieval_map_100"])


def test_the_runs_own_table_changes_nothing(command, shapes_root):
    flags = [shapes_root / "images/red-lime", "--csv"]
    assert command(*flags, "--classes", shapes_root / "classes.csv") == command(*flags)


def test_missing_and_unknown_attributes_are_named(
    command, run_of, shapes_root, tmp_path, capsys
):
    flags = [shapes_root / "images/red-red/0.png", "--classes", tmp_path / "new.csv"]
    text = shapes.table(shapes.KINDS)
    flags[-1].write_text(text.replace("red stripes", "red strips"))
    with fails("lacks the columns: red stripes .is it red strips"):
        command(*flags)
    flags[-1].write_text(text.replace("yes", "100").replace(",no", ",0"))
    with fails("have 0 to 1, but red-red .row 2. has 100"):
        command(*flags)
    flags[-1].write_text(text.replace("\n", ",3\n").replace(",3", ",legs", 1))
    api.predict(api.TrainedRun(run_of("closed_form")), flags[0], classes=flags[-1])
    assert "does not use the columns legs" in capsys.readouterr().err


@pytest.mark.parametrize("first", ["", "id", "number"])
def test_the_names_are_found_behind_row_numbers_and_attributes(
    command, shapes_root, tmp_path, first
):
    rows = [x.split(",") for x in shapes.table(shapes.KINDS).splitlines()]
    rows[0][0] = "species"
    (path := tmp_path / "new.csv").write_text(
        "\n".join(
            ",".join([str(number or first), *row[::-1]])
            for number, row in enumerate(rows)
        )
    )
    image = shapes_root / "images/red-lime/0.png"
    assert command(image, "--classes", path) == command(image)


def test_rows_that_cannot_be_as_they_say_are_named(
    command, run_of, shapes_root, tmp_path, capsys
):
    image, path = shapes_root / "images/red-red/0.png", tmp_path / "new.csv"
    text = shapes.table({"red-rd": ("red", "red"), "twin": ("red", "red")})
    path.write_text(text)
    api.predict(api.TrainedRun(run_of("closed_form")), image, classes=path)
    assert "tell them apart: (red-rd, twin)" in capsys.readouterr().err
    path.write_text(text.replace("red-rd,", "red-rd,seen"))
    with fails("row 2: split is seen, but the run saw no class red-rd"):
        command(image, "--classes", path)
    path.write_text(text.replace("yes", "100", 1).replace("yes", "1"))
    with fails("column red block: .* has 100"):
        command(image, "--classes", path)


def test_flags_and_empty_folders_may_stand_between_images(
    command, shapes_root, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    image = shutil.copy(shapes_root / "images/red-red/0.png", "~$a.png")
    (tmp_path / "empty").mkdir()
    assert command(image, "--top=1", "empty", image) == 2 * command(image, "--top=1")
    with fails("no image below empty"):
        command("empty")


def test_a_query_from_python_is_checked(shapes_root, tmp_path):
    root = shutil.copytree(shapes_root, tmp_path / "data")
    rows = (f"{name},{x},{y}\n" for name, (x, y) in shapes.KINDS.items())
    (root / "classes.csv").write_text("class,block,stripes\n" + "".join(rows))
    run = api.TrainedRun(shapes.train("closed_form", root, tmp_path / "run"))
    row = {"block": "Red", "stripes": "blue"}
    [found] = api.retrieve(run, root, attributes=row, top=10).values()
    assert {path.parent.name for path, _ in found} == {"red-blue"}
    with pytest.raises(api.InputError, match=r"block has no value: rad .is it red"):
        api.retrieve(run, root, attributes={"block": "rad"})
    with pytest.raises(api.InputError, match="Say what to look for"):
        api.retrieve(run, root, name="red-red", attributes=row)


def test_the_three_forms_say_the_same(command, shapes_root):
    folder = shapes_root / "images/red-lime"
    lines = list(map(json.loads, command(folder, "--json", "--top=2").splitlines()))
    rows = list(csv.DictReader(io.StringIO(command(folder, "--csv", "--top=2"))))
    table = command(folder, "--top=2")
    assert [x["image"] for x in lines] == list(map(str, sorted(folder.iterdir())))
    for line, row in zip(lines, rows, strict=True):
        (first, share), (second, _) = (x.values() for x in line["predictions"])
        assert (row["image"], row["class"], row["class_2"]) == (
            line["image"],
            first,
            second,
        )
        assert float(row["probability"]) == pytest.approx(share, abs=1e-6)
        assert f"{line['image']}\n  {share:>6.1%}  {first}\n" in table


@pytest.mark.parametrize("explain", [False, True])
def test_bad_images_are_named_and_shift_nothing(
    command, shapes_root, tmp_path, capsys, explain
):
    folder = shutil.copytree(shapes_root / "images/red-lime", tmp_path / "photos")
    flags = ["--csv", *([f"--explain={tmp_path / 'page.html'}"] if explain else [])]
    expected = command(folder, *flags)
    (folder / "3 cut.png").write_bytes((folder / "3.png").read_bytes()[:90])
    for number in range(20):  # Whole batches of them.
        (folder / f"5 empty {number}.jpg").touch()
    with fails("22 of the images"):
        command(tmp_path / "gone.jpg", folder, *flags)
    out, notes = capsys.readouterr()
    assert out == expected
    assert all(x in notes for x in ("gone.jpg: No such", "cut.png: ", "9.jpg: empty"))


def test_retrieve_names_bad_images_and_ranks_the_rest(run_of, shapes_root, tmp_path):
    run, faults = api.TrainedRun(run_of("closed_form")), {}
    folder = shutil.copytree(shapes_root / "images/red-lime", tmp_path / "photos")
    expected = api.retrieve(run, folder, name="red-lime")
    (folder / "3 cut.png").write_bytes((folder / "3.png").read_bytes()[:90])
    (folder / "5 empty.jpg").touch()
    found = api.retrieve(run, folder, name="red-lime", on_fault=faults.__setitem__)
    assert found == expected
    assert sorted(path.name for path in faults) == ["3 cut.png", "5 empty.jpg"]


def test_links_that_loop_stop_nothing(run_of, shapes_root, tmp_path):
    folder = shutil.copytree(shapes_root / "images/red-lime", tmp_path / "photos")
    shutil.copy(folder / "0.png", tmp_path / "outside.png")
    for name, target in {"a": "b", "b": "a", "c.png": "c.png", "up": ".."}.items():
        (folder / name).symlink_to(target)
    for first in range(12):  # Following them in every order would never end.
        (folder / f"maze/{first}").mkdir(parents=True)
        for second in range(12):
            (folder / f"maze/{first}/{second}").symlink_to(f"../{second}")
    found = list(api.predict(api.TrainedRun(run_of("closed_form")), folder))
    assert [x.image.name for x in found if x.fault] == ["c.png"]
    assert len(found) == 11


def test_names_stay_text_in_a_spreadsheet_and_a_terminal(
    command, shapes_root, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    shutil.copy(shapes_root / "images/red-red/0.png", image := "=a\x1b[2J.png")
    kinds = {"=1+1": ("red", "red"), "@b": ("blue", "blue")}
    (tmp_path / "new.csv").write_text(shapes.table(kinds))
    [_, row] = csv.reader(io.StringIO(command(image, "--csv", "--classes=new.csv")))
    assert [row[0], row[1], row[3]] == [r"'=a\x1b[2J.png", "'=1+1", "'@b"]
    assert "\x1b" not in command(image)


def test_a_moved_run_predicts_without_data_cache_or_trainer(tmp_path, monkeypatch):
    root = shapes.write(tmp_path / "data")
    workdir = shapes.train("closed_form", root, tmp_path / "run")
    image = shutil.copy(root / "images/red-lime/0.png", tmp_path)
    [expected] = api.predict(api.TrainedRun(workdir), image, top=3)
    shutil.rmtree(root)
    shutil.rmtree(workdir / "checkpoints")
    monkeypatch.setenv("HRT_JAX_CACHE", str(tmp_path / "cache"))
    flags = ["--workdir", workdir.rename(tmp_path / "moved"), image, "--json"]
    python = [sys.executable, "-X", "importtime", "-m", "hrt_jax.predict"]
    done = subprocess.run([*python, *flags], capture_output=True, text=True, check=True)
    found = json.loads(done.stdout)["predictions"]
    assert [x["class"] for x in found] == expected.classes
    assert not [x for x in ("orbax", "sklearn", "matplotlib") if x in done.stderr]


def test_a_run_without_calibration_says_so_and_can_gain_it(
    shapes_root, tmp_path, capsys
):
    fields = {"data.root": shapes_root, "backbone.name": "random-filters"}
    fields |= {"backbone.image_size": 48, "gamma.validation_classes": 0}
    config = api.load_config("custom:closed_form", fields | {"train.calibrate": False})
    before = api.train(config, tmp_path)
    trained = api.TrainedRun(tmp_path).params
    flags = [f"--workdir={tmp_path}", str(shapes_root / "images/red-red/0.png")]
    predict.main(flags)
    assert "not calibrated" in capsys.readouterr().err
    (tmp_path / "results.json").unlink()
    after = api.train(api.load_config("custom:closed_form", fields), tmp_path)
    predict.main(flags)
    assert "not calibrated" not in capsys.readouterr().err
    assert (after["gamma"], after["gzsl_h"]) == (before["gamma"], before["gzsl_h"])
    jax.tree.map(
        np.testing.assert_array_equal, api.TrainedRun(tmp_path).params, trained
    )


def test_the_temperature_that_drew_the_labels_is_found():
    rng = np.random.default_rng(0)
    scores = 6 * rng.normal(size=(4000, 7))
    labels = rng.multinomial(1, probabilities(scores, 3.0)).argmax(axis=1)
    temperature = best_temperature([(scores, labels)])
    assert temperature == pytest.approx(3, rel=0.05)
    assert error_at(temperature, scores, labels) < 3
    assert error_at(1.0, scores, labels) > 15


def test_a_few_right_answers_give_no_certainty():
    temperature = best_temperature([(np.eye(4), np.arange(4))])
    assert 0.8 < probabilities(np.eye(4)[0], temperature).max() < 0.9


def test_the_routing_kernels_load_little_beyond_jax():
    loaded = "{x.partition('.')[0] for x in sys.modules}"
    program = (
        f"import sys, jax; a = {loaded}; import hrt_jax.routing; print(*{loaded} - a)"
    )
    added = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    others = set(added) - sys.stdlib_module_names - {"jaxtyping", "wadler_lindig"}
    assert others == {"hrt_jax"}
