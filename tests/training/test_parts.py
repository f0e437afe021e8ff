"""Part regions, the locator and retrieval, on drawn birds in CUB's layout."""

import itertools
import json
import shutil

import numpy as np
import pytest
import tiny_cub
from PIL import Image, ImageDraw, ImageOps
from tasks import fails, read, run, weights

from hrt_jax import api, evaluate, retrieve
from hrt_jax.data.part_annotations import CUB_PARTS, NABIRDS_PARTS, _fractions
from hrt_jax.features.inputs import Row
from hrt_jax.features.parts import annotated_maps, pool
from hrt_jax.runs.checkpoints import Checkpoints
from hrt_jax.training.parts import locator

# A head is a block and a tail is stripes, each of one colour. Other parts are hidden.
COLOURS = ["red", "lime", "blue"]
KINDS = list(itertools.product(range(3), repeat=2))
UNSEEN, PER_CLASS = [1, 5], 8
HEAD, TAIL = 5, 14


def write(root):
    rng = np.random.default_rng(0)
    folder, names, points = root / "CUB_200_2011", [], []
    for label, number in itertools.product(range(len(KINDS)), range(PER_CLASS)):
        image = Image.new("RGB", (96, 64), (124, 116, 104))
        pen, cells = ImageDraw.Draw(image), rng.permutation(16)[:2]
        places = [(24 * (x % 4) + 12, 16 * (x // 4) + 8) for x in cells.tolist()]
        (x, y), (u, v) = places
        pen.rectangle((x - 11, y - 7, x + 11, y + 7), COLOURS[KINDS[label][0]])
        for shift in (-6, 0, 6):
            pen.line(
                (u - 11, v + shift, u + 11, v + shift), COLOURS[KINDS[label][1]], 2
            )
        names.append(f"{label}.Bird{label}/{number}.png")
        (path := folder / "images" / names[-1]).parent.mkdir(
            parents=True, exist_ok=True
        )
        image.save(path)
        shown = dict(zip((HEAD, TAIL), places, strict=True))
        for point in range(1, 16):
            x, y = shown.get(point, (0, 0))
            points.append(f"{len(names)} {point} {x} {y} {int(point in shown)}\n")
    (folder / "parts").mkdir()
    (folder / "parts/part_locs.txt").write_text("".join(points))
    attributes = [f"{part}_{colour}" for part in ("head", "tail") for colour in COLOURS]
    for file, lines in {"images.txt": names, "attributes.txt": attributes}.items():
        (folder / file).write_text(
            "".join(f"{i} {x}\n" for i, x in enumerate(lines, 1))
        )
    labels = np.arange(len(KINDS)).repeat(PER_CLASS)
    parts = np.where(
        np.arange(len(labels)) % PER_CLASS, "trainval", "test_seen"
    ).astype(object)
    parts[np.isin(labels, UNSEEN)] = "test_unseen"
    vectors = 100 * np.eye(3)[KINDS].reshape(len(KINDS), 6).T
    classes = [f"{label}.Bird{label}" for label in range(len(KINDS))]
    tiny_cub.write_split(root / "xlsa17/data/CUB", classes, vectors, parts.tolist())
    return root


def train(root, workdir, *flags):
    fields = {
        "data.root": root,
        "data.split": "proposed",
        "backbone.image_size": 64,
        "train.epochs": 9,
        "train.patience": 1,
        "train.min_epoch_steps": 40,
        "gamma.validation_classes": 2,
    }
    own = (f"--config.{field}={value}" for field, value in fields.items())
    return run(workdir, "--config=cub_s2ga", *own, *flags)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write(tmp_path_factory.mktemp("birds"))


@pytest.fixture(scope="module")
def finished(root, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("run")
    return workdir, train(root, workdir)


def test_every_annotated_point_is_in_one_part():
    assert sorted(itertools.chain(*CUB_PARTS.values())) == list(range(1, 16))
    assert sorted(itertools.chain(*NABIRDS_PARTS.values())) == list(range(11))
    assert (len(CUB_PARTS), len(NABIRDS_PARTS)) == (7, 6)


def test_a_part_is_pooled_where_it_is_and_masked_when_hidden():
    points = np.array([[0.875, 0.125], [np.nan] * 2, [0.125, 0.625], [np.nan] * 2])
    membership = np.array([[1, 1, 0, 0], [1, 0, 1, 0], [0, 0, 0, 1]], bool)
    row = pool(annotated_maps(points, membership, 16), Row(np.eye(16), None))
    assert row.mask.tolist() == [True, True, False]
    np.testing.assert_allclose(
        row.regions[:, [3, 8]], [[1, 0], [0.5, 0.5], [0, 0]], atol=0.01
    )


@pytest.mark.parametrize("orientation", range(1, 9))
def test_points_turn_with_their_image(tmp_path, orientation):
    (image := Image.new("L", (10, 20))).putpixel((1, 6), 255)
    (exif := Image.Exif())[0x0112] = orientation
    image.save(path := tmp_path / "turned.png", exif=exif)
    upright = ImageOps.exif_transpose(Image.open(path))
    [place] = _fractions(path, np.array([[1.5, 6.5]])) * upright.size
    assert upright.getpixel(tuple(place.astype(int))) == 255


def test_locations_follow_the_tasks_order(root):
    task = read("cub", root)
    images = task.images[::-7]
    for path, points in zip(images, task.parts.locations(images), strict=True):
        head, _ = points[~np.isnan(points[:, 0])] * (96, 64)
        colour = Image.open(path).getpixel(tuple(head.round().astype(int)))
        assert np.argmax(colour) == KINDS[int(path.parent.name[0])][0]


def test_annotated_parts_train_and_stop_early(finished, capsys):
    workdir, results = finished
    assert results["zsl_top1"] == results["retrieval_map_100"] == 100
    assert results["locator_accuracy"] > 90
    assert (
        len((workdir / "log.jsonl").read_text().splitlines()) == results["epochs"] < 9
    )
    assert results["epochs"] > 1  # The first is already right, and ties with the next.
    evaluate.main([f"--workdir={workdir}", "--json"])
    assert json.loads(capsys.readouterr().out) == results


def test_detected_parts_use_no_test_images_annotation(root, tmp_path, monkeypatch):
    monkeypatch.setattr(locator, "STEPS", 100)
    monkeypatch.setenv("HRT_JAX_CACHE", str(tmp_path / "cache"))
    flag = "--config.features.regions=detected"
    results = train(root, tmp_path / "run", flag)
    moved = shutil.copytree(root, tmp_path / "data")
    tested = set(read("cub", root).test + 1)
    path = moved / "CUB_200_2011/parts/part_locs.txt"
    rows = [line.split() for line in path.read_text().splitlines()]
    rows = [[*x[:2], "1", "1", "1"] if int(x[0]) in tested else x for x in rows]
    path.write_text("\n".join(map(" ".join, rows)))
    shutil.rmtree(tmp_path / "cache/features")
    other = train(moved, tmp_path / "other", flag)
    np.testing.assert_equal(weights(tmp_path / "other"), weights(tmp_path / "run"))
    assert results["zsl_top1"] > 90
    # Unlike accuracy, this moves with the test images' scores even when all are right.
    assert other["calibration_error"] == results["calibration_error"] > 0
    assert other["locator_accuracy"] < 50 < results["locator_accuracy"]


def test_early_stopping_survives_an_interruption(finished, root, tmp_path, monkeypatch):
    save = Checkpoints.save

    def stop_after_the_second(self, epoch, state):
        save(self, epoch, state)
        if epoch == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "save", stop_after_the_second)
        with pytest.raises(SystemExit, match="130"):
            train(root, tmp_path)
    assert train(root, tmp_path)["gamma"] == finished[1]["gamma"]
    np.testing.assert_equal(weights(tmp_path), weights(finished[0]))


def test_parts_need_annotations_and_the_whole_image(root, tmp_path):
    with fails("no part annotations.*features.regions=grid"):
        train(
            tmp_path / "data",
            tmp_path / "run",
            "--config.data.name=creatures",
            "--config.data.split=",
        )
    with fails("backbone.crop=false"):
        train(root, tmp_path / "run", "--config.backbone.crop=true")


def test_new_photos_are_explained_by_located_parts(finished, root):
    run = api.TrainedRun(finished[0])
    task = read("cub", root)
    images = task.images[::9]
    for found, points in zip(
        api.explain(run, images), task.parts.locations(images), strict=True
    ):
        assert found.prediction.classes[0] == found.prediction.image.parent.name
        terms = {term.name: term for term in found.terms}
        assert terms.keys() == {"head", "tail"}
        assert sum(term.weight for term in found.terms) == pytest.approx(1)
        lead = sum(term.margin for term in found.terms) + found.gamma
        assert lead == pytest.approx(np.subtract(*found.scores), abs=1e-5)
        x, y = (4 * points[~np.isnan(points[:, 0])][0]).astype(int)
        assert terms["head"].attention.argmax() == 4 * y + x


def ranked(capsys, *flags):
    capsys.readouterr()
    retrieve.main([*map(str, flags), "--json", f"--top={PER_CLASS}"])
    return [json.loads(line) for line in capsys.readouterr().out.splitlines()]


def test_retrieval_needs_no_annotation_and_no_training_data(
    finished, root, tmp_path, capsys
):
    workdir = shutil.copytree(finished[0], tmp_path / "run")
    photos = shutil.copytree(root / "CUB_200_2011/images", tmp_path / "photos")
    flags = [f"--workdir={workdir}", f"--config.data.root={tmp_path / 'gone'}", photos]
    best = ranked(capsys, *flags, "--class=bird1", f"--grid={tmp_path / 'best.png'}")
    assert {x["image"] for x in best} == set(map(str, photos.glob("1.Bird1/*")))
    assert Image.open(tmp_path / "best.png").width > 1000

    row = {"Tail lime": 100, "head_red": 100} | dict.fromkeys(
        ["head_lime", "head_blue", "tail_red", "tail_blue"], 0
    )
    (table := tmp_path / "new.csv").write_text(
        f"class,{','.join(row)}\nNew,{','.join(map(str, row.values()))}"
    )
    for query in (
        [f"--classes={table}"],
        [f"--attribute={x}={y}" for x, y in row.items()],
        [f"--attribute={x}={y}%" for x, y in row.items()],
        [f"--attribute={x}={'yes' if y else 'no'}" for x, y in row.items()],
    ):
        assert [x["score"] for x in ranked(capsys, *flags, *query)] == [
            x["score"] for x in best
        ]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "Say what to look for"),
        (["--class=Bird11"], "no class: Bird11 .is it 1.Bird1"),
        (["--attribute=head_rd=1"], "no attribute: head_rd .is it head_red"),
        (["--attribute=head_red=much"], "'much' is not a number"),
        (["--attribute=head_red=1"], "have 0 to 100, but query .row 1. has 1"),
        (["--attribute=head_red=5", "--attribute=head_red=9"], "sets head_red twice"),
        (["--description=A red bird"], "learned from no descriptions"),
        (["--class=Bird1", "--config.backbone.image_size=32"], "another config"),
    ],
)
def test_faults_in_a_query_are_named(finished, root, flags, message):
    with fails(message):
        retrieve.main([f"--workdir={finished[0]}", str(root), *flags])


def test_articles_describe_classes_and_a_description_retrieves(root, tmp_path, capsys):
    texts = [f"A {COLOURS[x]} head and a {COLOURS[y]} tail" for x, y in KINDS]
    (articles := tmp_path / "articles.jsonl").write_text(
        "".join(
            json.dumps({"name": f"Bird{i}", "text": x}) + "\n"
            for i, x in enumerate(texts)
        )
    )
    flags = [
        f"--config.semantics.class_vectors={articles}",
        "--config.features.regions=grid",
    ]
    train(root, tmp_path / "run", *flags)
    flags = [f"--workdir={tmp_path / 'run'}", root]
    best = ranked(capsys, *flags, f"--description={texts[0]}")
    assert all("0.Bird0" in x["image"] for x in best)
    with fails("any of these words"):
        ranked(capsys, *flags, "--description=zzz")
