"""`unknown` and `--adapt`, through predict."""

import csv
import json

import numpy as np
import pytest
from painted import MIXED, NAMES, folder_of
from PIL import Image

from hrt_jax import api, predict
from hrt_jax.inference import adaptation


@pytest.fixture(scope="module")
def run(config, tmp_path_factory):
    root = tmp_path_factory.mktemp("four")
    table = "".join(MIXED.splitlines(keepends=True)[:5])
    api.train(config(folder_of(root / "data", table)), root / "run")
    return root / "run"


@pytest.fixture
def stranger(tmp_path):
    Image.new("RGB", (48, 48)).save(tmp_path / "black.png")
    return tmp_path / "black.png"


def printed(capsys, run, *flags):
    capsys.readouterr()
    predict.main([f"--workdir={run}", *map(str, flags)])
    return capsys.readouterr().out.splitlines()


def test_a_stranger_is_shown_in_every_form(run, photos, stranger, tmp_path, capsys):
    images = photos / "red/0.png", stranger
    own, other = map(json.loads, printed(capsys, run, *images, "--json", "--top=0"))
    assert own["unknown"] < 0.5 < other["unknown"]
    assert sum(x["probability"] for x in other["predictions"]) == pytest.approx(1)
    rows = list(csv.DictReader(printed(capsys, run, *images, "--csv")))
    assert float(rows[1]["unknown"]) == pytest.approx(other["unknown"], abs=1e-5)
    lines = printed(capsys, run, *images, f"--explain={tmp_path / 'page.html'}")
    assert [x for x, y in enumerate(lines) if "none of these" in y] == [5]
    assert "none of these" in (tmp_path / "page.html").read_text().lower()


def test_it_is_about_the_classes_on_offer(run, photos, tmp_path):
    (tmp_path / "two.csv").write_text("class\nred\ncyan\n")
    images = [photos / name / "0.png" for name in ("red", "cyan", "blue")]
    found = api.predict(api.TrainedRun(run), images, classes=tmp_path / "two.csv")
    red, cyan, blue = (x.unknown for x in found)
    assert max(red, cyan) < min(blue, 0.5)


@pytest.mark.parametrize("model", ["hrt_plus", "closed_form", "dazle"])
def test_other_models_tell_strangers_too(run_of, shapes_root, model):
    run = api.TrainedRun(run_of(model))
    own = [x.unknown for x in api.predict(run, shapes_root / "images")]
    assert np.quantile(own, 0.95) < 0.5
    noise = np.random.default_rng(0).integers(0, 256, (4, 48, 48, 3), np.uint8)
    assert min(x.unknown for x in api.predict(run, noise)) > np.quantile(own, 0.95)


def test_one_image_alone_is_not_changed_by_adapting(run, photos):
    opened, image = api.TrainedRun(run), photos / "lime/0.png"
    [plain], [adapted] = (api.predict(opened, image, adapt=x) for x in (False, True))
    assert (plain.adapted, adapted.adapted) == (False, True)
    assert adapted.probabilities == pytest.approx(plain.probabilities, abs=1e-4)


def test_adapted_answers_are_marked_in_every_form(run, photos, tmp_path, capsys):
    flags = photos / "red", "--adapt"
    assert json.loads(printed(capsys, run, *flags, "--json")[0])["adapted"] is True
    assert (
        next(csv.DictReader(printed(capsys, run, *flags, "--csv")))["adapted"] == "yes"
    )
    lines = printed(capsys, run, *flags, f"--explain={tmp_path / 'page.html'}")
    assert lines[0].endswith("(adapted)")
    assert "adapted" in (tmp_path / "page.html").read_text()


def test_the_order_of_the_images_changes_nothing(run, photos):
    opened, images = api.TrainedRun(run), sorted(photos.glob("*/*.png"))
    forward, backward = (
        [x.probabilities for x in api.predict(opened, order, adapt=True)]
        for order in (images, images[::-1])
    )
    np.testing.assert_allclose(forward, backward[::-1], atol=1e-3)


@pytest.mark.parametrize("name", ["custom", "custom:closed_form"])
def test_adapting_finds_clusters_that_the_rows_only_hint_at(name, tmp_path):
    rng, labels = np.random.default_rng(0), np.arange(60).repeat(30)
    vectors = rng.normal(size=(60, 8))
    centres = vectors @ rng.normal(size=(8, 48)) / 4 + rng.normal(size=(60, 48)) / 2
    features = centres[labels] + rng.normal(size=(1800, 48))
    task = api.task_from_arrays(features, labels, vectors, unseen=range(45, 60))
    plain = api.train(api.load_config(name), tmp_path / "run", task)
    adapted = api.evaluate(tmp_path / "run", task=task, adapt=True)
    assert adapted["zsl_top1"] > plain["zsl_top1"] + 3
    assert adapted["gzsl_h"] > plain["gzsl_h"] + 3


def test_an_unreadable_image_does_not_stop_adapting(run, photos, tmp_path):
    found = api.predict(api.TrainedRun(run), [tmp_path / "no.png", photos], adapt=True)
    assert [bool(x.fault) for x in found] == [True] + [False] * 2 * len(NAMES)


def test_adapting_is_refused_before_any_image_is_read(run, run_of, photos, monkeypatch):
    with pytest.raises(api.InputError, match="dazle has none"):
        api.predict(api.TrainedRun(run_of("dazle")), photos, adapt=True)
    monkeypatch.setattr(adaptation, "MAX_SCORES", 40)
    with pytest.raises(api.InputError, match="at most 10 images"):
        api.predict(api.TrainedRun(run), photos, adapt=True)
