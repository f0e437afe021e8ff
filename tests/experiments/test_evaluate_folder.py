"""evaluate on a labelled folder, and with --adapt."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import shapes

from hrt_jax import api, evaluate
from hrt_jax.cli.table import results_table
from hrt_jax.data import load_task
from hrt_jax.experiments import labelled
from hrt_jax.inference.reading import read_grids

FIGURES = ["zsl_top1", "gzsl_unseen", "gzsl_seen", "gzsl_h", "ausuc"]
FIGURES += ["calibration_error", "retrieval_map_100", "seen_test_images"]


@pytest.fixture
def run(run_of, tmp_path):
    return shutil.copytree(run_of("dazle"), tmp_path / "run")


@pytest.fixture
def folder(tmp_path):
    """Three new pictures of each class."""
    for name, kind in shapes.KINDS.items():
        (own := tmp_path / "field" / name).mkdir(parents=True)
        for number in range(3):
            shapes.draw(kind, (number, 8 - number)).save(own / f"{number}.bmp")
    return tmp_path / "field"


def figures(results):
    return [results[key] for key in FIGURES]


@pytest.mark.parametrize("model", ["closed_form", "dazle"])
def test_the_runs_own_folder_gives_its_results_as_learned_photos_stay_out(
    run_of, shapes_root, tmp_path, capsys, model
):
    own, page = api.TrainedRun(run_of(model)).results, tmp_path / "page.html"
    flags = [f"--workdir={run_of(model)}", f"--report={page}", "--json"]
    capsys.readouterr()
    evaluate.main([*flags, str(shapes_root / "images")])
    found = json.loads(capsys.readouterr().out)
    assert found.keys() > own.keys()
    assert figures(found) == pytest.approx(figures(own), abs=0.01)
    tested = own["seen_test_images"] + own["unseen_test_images"]
    assert (found["scored_on"], found["learned_images"]) == ("folder", 90 - tested)
    assert "The figures leave out" in page.read_text()


def test_training_photos_alone_are_scored_and_marked(run, tmp_path):
    task = load_task(api.TrainedRun(run).folder.config(), None)
    for path in (task.images[x] for x in task.train[:5]):
        (own := tmp_path / "old" / path.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, own)
    found = api.evaluate(run, tmp_path / "old")
    assert (found["scored_on"], found["seen_test_images"]) == ("training", 5)
    for text in results_table(found), Path(found["report"]).read_text():
        assert "These figures are on training photos" in text


def test_mislabelled_photos_are_found_even_if_they_were_learned(run, folder):
    opened, clean = api.TrainedRun(run), api.evaluate(run, folder)
    task = load_task(opened.folder.config(), None)
    old = next(x for x in task.train if task.images[x].parent.name == "lime-lime")
    shutil.copy(task.images[old], folder / "blue-blue/old.png")
    assert figures(api.evaluate(run, folder)) == pytest.approx(figures(clean))
    (folder / "red-red/1.bmp").rename(folder / "blue-blue/new.bmp")
    found = api.evaluate(run, folder)
    pair = {"class": "blue-blue", "taken_for": "red-red", "images": 1, "of": 4}
    assert pair in found["confusions"]
    mistakes = {Path(x["image"]).name: x for x in found["mistakes"]}
    assert mistakes["old.png"]["learned_as"] == "lime-lime"
    [predicted] = api.predict(opened, folder / "blue-blue/new.bmp")
    sure = pytest.approx(predicted.probabilities[0], abs=1e-3)
    assert mistakes["new.bmp"]["probability"] == sure
    order = [x["probability"] for x in found["mistakes"]]
    assert order == sorted(order, reverse=True)
    assert found["report"] == str(run / "evaluations/field.html")
    assert "blue-blue/new.bmp" in results_table(found)


def test_unknown_folders_are_named_and_count_as_strangers(
    run, folder, capsys, monkeypatch
):
    (folder / "blue-blue").rename(folder / "blue-bleu")
    (folder / "red-red").rename(folder / "Red Red")

    def doubting(*args, **options):
        for number, reading in enumerate(read_grids(*args, **options)):
            yield reading._replace(known=-1.0 if number in (0, 3, 4) else 1.0)

    monkeypatch.setattr(labelled, "read_grids", doubting)
    found = api.evaluate(run, folder=folder)
    assert "blue-bleu (is it blue-blue?)" in capsys.readouterr().err
    assert found["stranger_classes"] == ["blue-bleu"]
    assert found["untested_seen_classes"] == ["blue-blue"]
    keys = ("stranger_images", "strangers_flagged", "known_flagged")
    assert [found[key] for key in keys] == [3, 2, 1]


def test_a_folder_needs_a_known_class(run, folder):
    for path, message in {
        folder.parent: "No folder in .* is named like a class",
        folder / "red-red": "holds no class's folder",
        folder / "nowhere": "There is no folder",
    }.items():
        with pytest.raises(api.InputError, match=message):
            api.evaluate(run, path)


def test_an_unreadable_image_is_named_and_the_rest_are_scored(run, folder, capsys):
    (folder / "red-red/bad.jpg").touch()
    with pytest.raises(SystemExit, match="1 of the images could not be scored"):
        evaluate.main([f"--workdir={run}", str(folder), "--json"])
    out, err = capsys.readouterr()
    assert json.loads(out)["seen_test_images"] == 18
    assert "bad.jpg: empty" in err


def test_a_users_file_is_kept_and_so_are_the_figures(run, folder, capsys):
    (page := run / "evaluations/field.html").parent.mkdir()
    page.write_text("mine")
    found = api.evaluate(run, folder)
    assert (found["report"], found["seen_test_images"]) == (None, 18)
    assert "There is no report" in capsys.readouterr().err
    with pytest.raises(api.InputError, match="left alone"):
        api.evaluate(run, folder, report=page)
    assert page.read_text() == "mine"


@pytest.mark.parametrize("has_folder", [False, True])
def test_adapted_t1_is_among_unseen_classes_alone_and_all_is_marked(
    run_of, folder, tmp_path, monkeypatch, has_folder
):
    run = shutil.copytree(run_of("closed_form"), tmp_path / "run")
    calls, before = [], (run / "results.json").read_bytes()

    def reading(run, grids, count, among, *, adapt):
        calls.append((count, among.names, adapt))
        for one in read_grids(run, grids, count, among, adapt=adapt):
            yield one if len(calls) == 1 else one._replace(scores=np.eye(3)[0])

    monkeypatch.setattr(labelled, "read_grids", reading)
    found = api.evaluate(run, folder if has_folder else None, adapt=True)
    seen, unseen = found["seen_test_images"], found["unseen_test_images"]
    names = api.TrainedRun(run).class_names
    new = [name for name in names if name in shapes.UNSEEN]
    assert calls == [(seen + unseen, names, True), (unseen, new, True)]
    assert found["zsl_top1"] == pytest.approx(100 / 3)
    assert found["adapted"] is True
    assert results_table(found).startswith("These figures are adapted")
    assert (run / "results.json").read_bytes() == before
    if has_folder:
        page = (run / "evaluations/field-adapted.html").read_text()
        assert "These figures are adapted" in page
