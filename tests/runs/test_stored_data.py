"""What releases 0.1.0 (format 1), 0.2.0 and 0.3.0 (format 2) wrote still opens."""

import json
import shutil
from pathlib import Path

import pytest

from hrt_jax import api, evaluate
from hrt_jax.features import extraction


@pytest.mark.parametrize("workdir", ["test", "validation"])
def test_format_1_gives_its_results_from_its_own_shards(
    tmp_path, monkeypatch, capsys, workdir
):
    shutil.unpack_archive(Path(__file__).parents[1] / "fixtures/format1.zip", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr(extraction, "load_pixels")
    evaluate.main([f"--workdir={workdir}", "--json"])
    expected = json.loads(Path(workdir, "results.json").read_text())
    assert json.loads(capsys.readouterr().out).items() >= expected.items()


def test_format_1_predicts(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "fixtures/format1.zip", tmp_path)
    run = api.TrainedRun(tmp_path / "test")
    [found] = api.predict(run, next(tmp_path.rglob("*.jpg")), top=0)
    assert sorted(found.classes) == sorted(run.class_names)
    assert sum(found.probabilities) == pytest.approx(1)


def test_format_2_gives_the_probabilities_that_it_gave(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "fixtures/format2.zip", tmp_path)
    [found] = api.predict(
        api.TrainedRun(tmp_path / "run"), tmp_path / "image.png", top=0
    )
    expected = json.loads((tmp_path / "probabilities.json").read_text())
    shares = dict(zip(found.classes, found.probabilities, strict=True))
    assert shares == pytest.approx(expected, abs=1e-3)


@pytest.fixture
def own_data(tmp_path, monkeypatch):
    """Its folder has resized copies, `test` subfolders and a row with only a name."""
    shutil.unpack_archive(
        Path(__file__).parents[1] / "fixtures/format2_own_data.zip", tmp_path
    )
    monkeypatch.chdir(tmp_path)
    return api.TrainedRun("run")


def test_format_2_is_scored_on_the_split_that_it_trained_on(own_data, monkeypatch):
    expected = json.loads(Path("probabilities.json").read_text())
    [found] = api.predict(own_data, "data/images/c/0.png", top=0)
    shares = dict(zip(found.classes, found.probabilities, strict=True))
    assert shares == pytest.approx(expected, abs=1e-3)
    monkeypatch.delattr(extraction, "load_pixels")
    found = api.evaluate("run")
    found = {key: found[key] for key in own_data.results}
    assert found == pytest.approx(own_data.results, abs=1e-3)


def test_format_2s_leaking_split_is_not_trained_on_but_its_shards_serve(
    own_data, monkeypatch
):
    monkeypatch.delattr(extraction, "load_pixels")
    table = Path("data/classes.csv")
    table.write_text(table.read_text().replace("f,unseen,,", "f,unseen,9,?"))
    with pytest.raises(api.InputError, match="images that are now held out"):
        api.train(own_data.config, "run")
    assert api.train(own_data.config, "new")["zsl_top1"] > 80
