"""configs/custom.py from a user's folder to predictions, with a tiny SigLIP."""

import json
import shutil
from unittest import mock

import numpy as np
import pytest
import shapes
import tiny_checkpoints as tiny
from painted import COLOURS, MIXED, NAMES, accuracy, folder_of, paint

from hrt_jax import api, train
from hrt_jax.cli.table import results_table
from hrt_jax.data import load_task


@pytest.fixture(scope="module")
def run(config, tmp_path_factory):
    root = tmp_path_factory.mktemp("mixed")
    api.train(config(folder_of(root / "data", MIXED)), root / "run")
    return root / "run"


def test_each_class_is_known_by_what_it_has(run, photos):
    assert accuracy(run, photos) == 1
    assert {"names", "descriptions", "photos"} <= {
        *api.TrainedRun(run).results["sources"]
    }


def test_the_kept_model_has_all_photos_and_the_figures_are_of_one_without(run):
    opened = api.TrainedRun(run)
    assert opened.blend.evidence.photos.counts.tolist() == [6] * 4 + [0] * 2
    tested = opened.folder.tested_weights()["blend"]["photos"]["counts"]
    assert tested.tolist() == [5] * 4 + [0] * 2
    assert api.evaluate(run) == opened.results


def test_the_output_and_the_report_say_what_each_source_gave(run):
    table = " ".join(results_table(api.TrainedRun(run).results).split())
    for text in table, (run / "report.html").read_text():
        assert "Names: alone, an estimated" in text
        assert "learned from all 24 " in text
        assert "not strictly zero-shot" in text
        assert "Photos of more classes" in text
    assert "Estimate for 2 unseen classes" in table


def test_an_explanation_adds_up_by_source(run, photos, tmp_path):
    opened = api.TrainedRun(run)
    for why in api.explain(opened, photos):
        assert sum(why.sources.values()) == pytest.approx(why.whole_image, abs=1e-2)
        lead = why.scores[0] - why.scores[1]
        assert why.whole_image + why.gamma == pytest.approx(lead, abs=1e-2)
        assert sum(why.shares.values()) + why.gamma == pytest.approx(lead, abs=1e-2)
    api.write_explanations(opened, photos / "cyan", page := tmp_path / "why.html")
    assert "By the class names" in page.read_text()


def test_a_list_of_the_runs_own_names_gives_its_own_scores(run, photos, tmp_path):
    (names := tmp_path / "names.txt").write_text("\n".join(NAMES[::-1]))
    opened = api.TrainedRun(run)
    for own, listed in zip(
        api.predict(opened, photos),
        api.predict(opened, photos, classes=names),
        strict=True,
    ):
        assert listed.classes[0] == own.classes[0]
        assert listed.probabilities == pytest.approx(own.probabilities, abs=1e-3)


def test_new_classes_may_have_a_name_or_a_description(config, photos, tmp_path):
    table = "class,description\n" + "".join(f"{x},it is {x}\n" for x in NAMES[:4])
    api.train(config(folder_of(tmp_path / "data", table)), tmp_path / "run")
    (new := tmp_path / "new.csv").write_text("class,description\nCyan,\nWhite,white\n")
    some = [photos / "cyan", photos / "white"]
    assert accuracy(tmp_path / "run", some, classes=new) == 1


@pytest.mark.parametrize(
    ("query", "colour"),
    [
        ({"description": "anything that is cyan, really"}, "cyan"),
        ({"name": "lime"}, "lime"),
        ({"description": "yellow", "attributes": {"bright": "yes"}}, "yellow"),
    ],
)
def test_retrieval_takes_any_sentence(run, photos, query, colour):
    [ranking] = api.retrieve(api.TrainedRun(run), photos, top=2, **query).values()
    assert [path.parent.name for path, _ in ranking] == [colour] * 2


@pytest.mark.parametrize("name", ["classes.txt", "classes.csv"])
def test_names_alone_need_no_photo_and_no_backbone(config, photos, tmp_path, name):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / name).write_text("\n".join(NAMES))
    fields = {"backbone__name": "nowhere/none", "model__blend__subject": "colour"}
    results = api.train(config(tmp_path / "data", **fields), tmp_path / "run")
    assert (results["subject"], results["sources"]) == ("colour", ["names"])
    assert "Photos of some classes" in results_table(results)
    assert accuracy(tmp_path / "run", photos) == 1
    assert api.evaluate(tmp_path / "run") == results


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Class\ncat\ndog\n", ("cat", "dog")),
        ("\ufeffcat\r\n\r\ndog \r\n", ("cat", "dog")),
        ("cat\ntench, a fish\ndog\n", ("cat", "tench, a fish", "dog")),
        ('name,\n"cat, wild",\ndog,\n', ("cat, wild", "dog")),
        ("# Mine\nPets\nclass\ncat\nlabel\n", ("cat", "label")),
        ("animal,colour\ncat,\ndog,\nfox,red\nelk,\n", ("cat", "dog", "fox", "elk")),
        ("rose, red\ntulip, wild\ntotal\n", ("rose, red", "tulip, wild", "total")),
        ("class,description\ncat,\ndog,\n", ("cat", "dog")),
    ],
)
def test_a_list_is_read_as_people_write_it(config, tmp_path, text, names):
    (path := tmp_path / "list.txt").write_text(text)
    assert load_task(config(path), reads_text=True).class_names == names


def test_a_first_row_that_may_be_a_class_is_not_dropped(config, tmp_path):
    (path := tmp_path / "a.csv").write_text("rose,It is red\ntulip,A cup\niris,Blue\n")
    with pytest.raises(api.InputError, match="may be a header or the class rose"):
        load_task(config(path), reads_text=True)


def test_train_may_be_a_class_and_val_is_tested_on(config, tmp_path):
    for name, colour in [("bus", "red"), ("train", "blue"), ("val/bus", "lime")]:
        paint(tmp_path / name, colour)
    task = load_task(config(tmp_path), reads_text=True)
    assert task.class_names == ("bus", "train")
    is_val = np.array([path.parent.parent.name == "val" for path in task.images])
    assert (is_val[task.test].sum(), is_val[task.train].sum()) == (6, 0)


def test_a_run_without_descriptions_takes_new_ones(config, photos, tmp_path):
    (names := tmp_path / "names.txt").write_text("red\nlime\n")
    api.train(config(names), tmp_path / "run")
    (new := tmp_path / "new.csv").write_text("class,description\nA,cyan\nB,white\n")
    some = [photos / "cyan", photos / "white"]
    found = api.predict(api.TrainedRun(tmp_path / "run"), some, classes=new)
    assert [x.classes[0] for x in found] == ["A", "A", "B", "B"]


@pytest.mark.parametrize("below", ["", "images", "train"])
def test_folders_alone_give_an_ordinary_classifier(config, photos, tmp_path, below):
    for number, colour in enumerate(COLOURS):
        paint(tmp_path / "data" / below / f"OTU {number}", colour)
    results = api.train(config(tmp_path / "data"), tmp_path / "run")
    assert (results["gzsl_seen"], results["sources"]) == (100, ["photos"])
    opened = api.TrainedRun(tmp_path / "run")
    for found in api.predict(opened, photos):
        assert found.classes[0] == f"OTU {NAMES.index(found.image.parent.name)}"
    (new := tmp_path / "new.txt").write_text("OTU 1\nOTU 77\n")
    with pytest.raises(api.InputError, match=r"by photos, and has none.*OTU 77"):
        api.predict(opened, photos, classes=new)


def test_a_test_folder_is_the_test_set_and_decides_nothing(config, photos, tmp_path):
    root = folder_of(tmp_path / "data", MIXED)
    shutil.copytree(photos, root / "test")
    results = api.train(config(root), tmp_path / "first")
    assert (results["gzsl_h"], results["photos_learned"]) == (100, 24)
    (root / "test/red").rename(root / "other")
    (root / "test/cyan").rename(root / "test/red")
    assert api.train(config(root), tmp_path / "second")["gzsl_h"] < 100
    first, second = (api.TrainedRun(tmp_path / x).blend for x in ("first", "second"))
    np.testing.assert_array_equal(first.class_vectors(), second.class_vectors())


def test_the_names_variant_learns_nothing_from_the_photos(config, tmp_path):
    results = api.train(
        config(folder_of(tmp_path / "a", MIXED), "names"), tmp_path / "r"
    )
    assert (results["sources"], results["gamma"]) == (["names"], 0)
    assert len(set(api.TrainedRun(tmp_path / "r").blend.weights.values())) == 1


def test_a_changed_description_or_model_is_refused(config, tmp_path):
    root = folder_of(tmp_path / "data", MIXED)
    api.train(config(root), tmp_path / "run")
    other = tiny.siglip(tmp_path / "other")
    with pytest.raises(api.InputError, match="have changed: image_text"):
        api.train(config(root, image_text__name=other), tmp_path / "run")
    (root / "classes.csv").write_text(MIXED.replace("blue ink", "the sky"))
    with pytest.raises(api.InputError, match="its descriptions have changed"):
        api.train(config(root), tmp_path / "run")


def test_a_table_under_another_name_is_not_passed_over(config, tmp_path):
    (folder_of(tmp_path / "data", "") / "traits.csv").write_text(MIXED)
    with pytest.raises(api.InputError, match=r"data.table=.*traits.csv"):
        api.train(config(tmp_path / "data"), tmp_path / "run")


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("gamma__unseen", 2.0, "runs trials of its own"),
        ("semantics__text_dim", 3, "reads the descriptions"),
        ("model__blend__sources", "nmaes", "'nmaes', which is unknown"),
        ("model__blend__sources", "attributes+photos", "knows anything of.*: cyan"),
    ],
)
def test_bad_settings_are_named(config, tmp_path, field, value, message):
    root = folder_of(tmp_path / "data", MIXED)
    with pytest.raises(api.InputError, match=message):
        api.train(config(root, **{field: value}), tmp_path / "run")


def test_a_sweep_compares_sources(config, tmp_path):
    grid = {"model.blend.sources": ["attributes+photos", "names+photos"]}
    table = "class,size\n" + "".join(f"{x},{len(x) % 2}\n" for x in NAMES)
    root = folder_of(tmp_path / "data", table, seen=NAMES)
    best, _ = api.sweep(config(root), tmp_path / "sweep", grid, rank_by="gzsl_h")
    assert best["settings"] == {"model.blend.sources": "names+photos"}
    assert "names" in api.TrainedRun(tmp_path / "sweep").blend.sources


def test_a_source_of_the_users_own(siglip, photos, tmp_path, forget_registered, capsys):
    (code := tmp_path / "mine.py").write_text(
        "from hrt_jax import api\n"
        "@api.register_source('backwards', is_text=True)\n"
        "def backwards(facts):\n"
        "    return facts.encode([name[::-1] for name in facts.names])\n"
    )
    (names := tmp_path / "names.txt").write_text("\n".join(x[::-1] for x in NAMES))
    flags = [f"--config.data.root={names}", f"--config.image_text.name={siglip}"]
    flags += ["--config.model.blend.sources=backwards", f"--code={code}"]
    train.main(["--config=custom", f"--workdir={tmp_path / 'run'}", *flags])
    assert "Backwards: used" in capsys.readouterr().out
    for found in api.predict(api.TrainedRun(tmp_path / "run"), photos):
        assert found.classes[0][::-1] == found.image.parent.name


@pytest.mark.parametrize("is_hidden", [True, False])
def test_the_attention_is_kept_only_where_it_helps(tmp_path, is_hidden):
    rng = np.random.default_rng(0)
    vectors, labels = rng.normal(size=(30, 5)), np.arange(30).repeat(10)
    if is_hidden:  # Each attribute is in one patch, which has its mark.
        regions = np.zeros((300, 6, 8)) + 3 * np.eye(6, 8)
        regions[:, :5, -1], regions[:, 5, -1] = vectors[labels], rng.normal(size=300)
    else:
        regions = rng.normal(size=(300, 6, 8))
    task = api.task_from_arrays(regions, labels, vectors, unseen=range(25, 30))
    results = api.train(api.load_config("custom"), tmp_path, task)
    assert ("attention" in results["sources"]) == is_hidden
    assert (results["zsl_top1"] > 70) == is_hidden
    assert json.loads(json.dumps(api.evaluate(tmp_path, task=task))) == results


def test_the_attention_has_maps(config, shapes_root, tmp_path):
    with (
        mock.patch("hrt_jax.training.blend.fitting.ATTENTION_CLASSES", 2),
        mock.patch("hrt_jax.training.blend.fitting.ATTENTION_GAIN", -1),
    ):
        api.train(config(shapes_root, train__epochs=1), tmp_path)
    [why] = api.explain(api.TrainedRun(tmp_path), shapes_root / "images/red-lime/0.png")
    assert sorted(term.name for term in why.terms) == sorted(shapes.ATTRIBUTES)
    assert why.terms[0].attention.shape == (3, 3)
    total = sum(term.margin for term in why.terms) + sum(why.sources.values())
    assert "attention" not in why.shares
    assert sum(why.shares.values()) == pytest.approx(total)
    assert total + why.gamma == pytest.approx(why.scores[0] - why.scores[1], abs=1e-2)
