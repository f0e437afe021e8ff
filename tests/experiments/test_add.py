"""`add` makes a new run from an old one, without its training data."""

import functools
import shutil
from unittest import mock

import numpy as np
import pytest
import shapes
from painted import MIXED, NAMES, accuracy, folder_of, paint
from PIL import Image

from hrt_jax import add, api
from hrt_jax.io import storage
from hrt_jax.models.blend.views import views_of
from hrt_jax.models.layers import unit
from hrt_jax.runs.run_folder import RunFolder

LENGTHS = "class,length\nred,100\nlime,200\nblue,300\nyellow,400\n"


@pytest.fixture(scope="module")
def trained(config, tmp_path_factory):
    """Four classes with photos, and the folder of those, which has moved."""
    root = tmp_path_factory.mktemp("four")
    table = "".join(MIXED.splitlines(keepends=True)[:5])
    api.train(config(folder_of(root / "data", table)), root / "run")
    return root / "run", (root / "data").rename(root / "gone") / "images"


@pytest.fixture
def run(trained):
    return trained[0]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def fit_of(run, folder):
    """The cosine between a class's prototype and the mean of its folder."""
    summaries = run.stored_grids(sorted(folder.iterdir())).summaries()
    classes = run.scorer(run.own_vectors, 1).embed(run.params)
    vectors, prototypes = run.model.locate(run.params, summaries, classes)
    return prototypes[run.class_names.index(folder.name)] @ unit(vectors.mean(axis=0))


def answers(run, images, **options):
    found = api.predict(run, images, top=0, **options)
    return [dict(zip(x.classes, x.probabilities, strict=True)) for x in found]


def test_classes_come_by_a_row_by_photos_or_by_both(run, photos, tmp_path, capsys):
    before = contents(run)
    (table := tmp_path / "new.csv").write_text("class,bright\ncyan,no\nwhite,yes\n")
    paint(tmp_path / "more/White", "white", 2)
    paint(tmp_path / "more/red", "red", 3)
    flags = [f"--classes={table}", f"--images={tmp_path / 'more'}"]
    add.main([f"--workdir={run}", f"--out={tmp_path / 'a'}", *flags])
    assert (
        "New classes: cyan, white\nPhotos: red (3), white (2)"
        in capsys.readouterr().out
    )
    grown = api.TrainedRun(tmp_path / "a")
    assert grown.class_names == NAMES
    assert grown.photo_counts.tolist() == [9, 6, 6, 6, 0, 2]
    assert grown.results["unseen_classes"] == 1
    assert accuracy(tmp_path / "a", photos) == 1
    assert api.evaluate(tmp_path / "a", photos)["gzsl_h"] == 100
    assert contents(run) == before


def test_photos_suffice_for_a_class_whose_name_says_nothing(run, photos, tmp_path):
    paint(tmp_path / "more/sample 7", "cyan", 4)
    grown = api.add(run, tmp_path / "a", images=tmp_path / "more")
    found = api.predict(grown, [photos / "cyan", photos / "blue"])
    assert [x.classes[0] for x in found] == ["sample 7"] * 2 + ["blue"] * 2


def test_two_additions_equal_one_and_images_in_memory_equal_files(run, tmp_path):
    paint(tmp_path / "more/cyan", "cyan", 4)
    pictures = [Image.open(x) for x in sorted((tmp_path / "more/cyan").iterdir())]
    first = api.add(run, tmp_path / "a", images={"cyan": pictures[0]})
    both = api.add(first, tmp_path / "b", images={"Cyan": np.stack(pictures[1:])})
    once = api.add(run, tmp_path / "c", images=tmp_path / "more")
    np.testing.assert_allclose(both.own_vectors, once.own_vectors, atol=0.02)
    assert len(both.folder.additions()) == 2


def test_a_corrected_photo_moves_and_a_repeated_one_counts_once(trained, tmp_path):
    run, old = api.TrainedRun(trained[0]), trained[1]
    images = {"red": old / "red", "blue": [old / "lime/0.png"] * 2}
    grown = api.add(run, tmp_path / "a", images=images)
    assert grown.photo_counts.tolist() == [6, 5, 7, 6]
    summaries = np.float32(grown.photos.summaries)
    views = views_of(grown.blend.params["whitening"], summaries).whitened
    means = [views[grown.photos.labels == x].mean(axis=0) for x in range(4)]
    np.testing.assert_allclose(grown.blend.evidence.photos.whitened, means, atol=2e-3)


def test_a_run_of_names_alone_learns_from_its_first_photos(config, photos, tmp_path):
    data = folder_of(tmp_path / "data", "\n".join(NAMES), seen=[])
    api.train(config(data), tmp_path / "none")
    paint(tmp_path / "more/red", "red", 1)
    assert (
        api.add(tmp_path / "none", tmp_path / "run", images=tmp_path / "more").gamma
        == 0
    )
    for colour in NAMES[:4]:
        paint(tmp_path / "more" / colour, colour)
    grown = api.add(tmp_path / "run", tmp_path / "a", images=tmp_path / "more")
    assert "photos" in grown.results["sources"]
    assert "temperature" in grown.results
    two = {name: tmp_path / "more" / name for name in NAMES[:2]}
    assert api.add(tmp_path / "none", tmp_path / "b", images=two).gamma == 0
    assert accuracy(tmp_path / "a", photos) == 1


def test_a_class_added_by_photos_can_get_its_row_later(config, tmp_path):
    api.train(config(folder_of(tmp_path / "data", LENGTHS)), tmp_path / "run")
    for colour in NAMES[4:]:
        paint(tmp_path / "more" / colour, colour, 2)
    first = api.add(tmp_path / "run", tmp_path / "a", images=tmp_path / "more")
    (rows := tmp_path / "rows.csv").write_text("class,length\ncyan,380\nwhite,250\n")
    vectors = api.add(first, tmp_path / "b", classes=rows).semantics["class_vectors"]
    np.testing.assert_allclose(vectors[4:, 0], [280 / 300, 0.5], atol=1e-5)


def test_a_correction_may_not_leave_a_class_with_nothing(config, photos, tmp_path):
    data = folder_of(tmp_path / "data", LENGTHS)
    api.train(config(data, image_text__name=""), tmp_path / "run")
    first = api.add(tmp_path / "run", tmp_path / "a", images={"rde": photos / "red"})
    with pytest.raises(api.InputError, match="nothing would be known of: rde"):
        api.add(first, tmp_path / "b", images={"red": photos / "red"})


def test_a_changed_row_keeps_its_photos(run_of, shapes_root, tmp_path):
    (rows := tmp_path / "row.csv").write_text(
        shapes.table({"red-red": ("lime", "none")})
    )
    grown = api.add(run_of("closed_form"), tmp_path / "a", classes=rows)
    assert fit_of(grown, shapes_root / "images/red-red") > 0.9


def test_a_run_without_a_record_of_photos_gets_no_partial_one(run, photos, tmp_path):
    (shutil.copytree(run, tmp_path / "old") / "photos.npz").unlink()
    grown = api.add(tmp_path / "old", tmp_path / "a", images={"red": photos / "red"})
    assert grown.photos is None
    assert grown.photo_counts.tolist() == [8, 6, 6, 6]


@pytest.mark.parametrize("model", ["hrt_plus", "dazle"])
def test_an_added_row_scores_as_under_classes(run_of, shapes_root, tmp_path, model):
    new = {"odd": ("red", "none")}
    (tmp_path / "new.csv").write_text(shapes.table(new))
    (tmp_path / "all.csv").write_text(shapes.table(shapes.KINDS | new))
    grown = api.add(run_of(model), tmp_path / "a", classes=tmp_path / "new.csv")
    images = shapes_root / "images/red-red/0.png"
    [wanted] = answers(
        api.TrainedRun(run_of(model)), images, classes=tmp_path / "all.csv"
    )
    assert answers(grown, images) == [pytest.approx(wanted, abs=1e-6)]


@pytest.mark.parametrize("model", ["hrt_plus", "closed_form"])
def test_photos_pull_a_prototype_to_them(run_of, shapes_root, tmp_path, model):
    run, own = api.TrainedRun(run_of(model)), shapes_root / "images/red-lime"
    grown = api.add(run, tmp_path / "a", images={"red-lime": own})
    assert 1 - fit_of(grown, own) < (1 - fit_of(run, own)) / 2
    label = run.class_names.index("red-lime")
    assert not grown.semantics["is_unseen"][label]
    # The class is now seen, and must not change how the others are scaled.
    np.testing.assert_array_equal(
        *(x.scorer(x.own_vectors, 1).class_vectors for x in (run, grown))
    )


def test_what_cannot_be_added_is_refused_and_leaves_nothing(
    run, run_of, config, photos, tmp_path
):
    out, red = tmp_path / "out", photos / "red/0.png"
    (tmp_path / "bad.png").write_text("no image")
    refused = functools.partial(pytest.raises, api.InputError)
    for message, source, images in [
        ("nothing to add", run, None),
        ("under both red and blue", run, {"red": red, "blue": red}),
        ("name the same class", run, {"Dark red": red, "dark_red": photos / "blue"}),
        ("bad.png: not in a known", run, {"red": [red, tmp_path / "bad.png"]}),
        ("An image of red cannot be read", run, {"red": np.zeros((3, 9, 9))}),
        ("only by training", run_of("dazle"), {"red-red": red}),
        ("have none: odd", run_of("hrt_plus"), {"odd": red}),
    ]:
        with refused(match=message):
            api.add(source, out, images=images)
    (rows := photos.parent / "seen.csv").write_text("class,split\ncyan,seen\n")
    with refused(match="there is no photo of cyan"):
        api.add(run, out, classes=rows)
    with refused(match="Name a new or empty folder"):
        api.add(run, run, images={"red": red})
    full = OSError(28, "No space left on device")
    with (
        mock.patch.object(storage.os, "fsync", side_effect=full),
        refused(match="No space"),
    ):
        api.add(run, out, images={"red": red})
    assert [x.name for x in tmp_path.iterdir()] == ["bad.png"]

    api.add(run, out, images={"red": red})
    with refused(match="made by add"):
        api.train(RunFolder(out).config(), out)
    with refused(match="made by add"):
        api.evaluate(shutil.copytree(out, tmp_path / "copy"))
