"""Sweeps, on small arrays."""

import json
import shutil

import jax.numpy as jnp
import numpy as np
import pytest
import shapes
from PIL import Image
from tasks import assert_same_run, fails, weights

from hrt_jax import api, evaluate, predict, sweep
from hrt_jax.compute import devices
from hrt_jax.experiments import sweep as sweeping
from hrt_jax.runs.checkpoints import Checkpoints
from hrt_jax.training import dispatch, feed

rng = np.random.default_rng(0)
VECTORS, LABELS = rng.normal(size=(14, 5)), np.arange(14).repeat(10)
FEATURES = (
    rng.normal(size=(140, 3, 7)) + (VECTORS @ rng.normal(size=(5, 7)))[LABELS, None]
)
SMALL = {
    "train.epochs": 2,
    "train.batch_size": 10,
    "train.min_epoch_steps": 0,
    "train.calibrate": False,
    "gamma.validation_classes": 0,
    "compute.matmul_precision": "float32",
}
RATES = {"train.learning_rate": [1e-3, 1e-2], "seed": [0, 1]}


def task(features=FEATURES):
    return api.task_from_arrays(features, LABELS, VECTORS, unseen=[12, 13])


def dazle(**fields):
    return api.load_config("demo", SMALL | {"model.name": "dazle"} | fields)


@pytest.fixture
def compiled(monkeypatch):
    """The number of runs in each training step that is compiled."""
    widths, compile_for = [], dispatch.compile_for

    def counting(function, states, active, *rest, **options):
        widths.append(len(active))
        return compile_for(function, states, active, *rest, **options)

    monkeypatch.setattr(dispatch, "compile_for", counting)
    return widths


@pytest.fixture
def no_winner(monkeypatch):
    monkeypatch.setattr(sweeping, "train", lambda *_, **__: None)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    return folder, api.sweep(dazle(), folder, RATES, task())


def assert_same_sweep(entries, folder, finished, **tolerance):
    expected = {entry["workdir"]: entry for entry in finished[1]}
    for entry in entries:
        assert entry["zsl_top1"] == expected[entry["workdir"]]["zsl_top1"]
        assert_same_run(
            folder / entry["workdir"], finished[0] / entry["workdir"], **tolerance
        )


@pytest.mark.parametrize(
    ("name", "fields", "grid"),
    [
        (
            "demo",
            {
                "compute.runs_per_chunk": 99,
                "model.init.parent_bias": 2.0,
                "model.primary_capsules": 4,
            },
            {
                "model.em_iterations": [1, 2],
                "model.inverted_iterations": [3, 2],
                "model.agreement_scale": [0.25, 1],
                "model.em_inverse_temperature": [1e-3, 1e-2],
                "loss.weights.calibration": [0.1, 1],
                "gamma.unseen": [0.5, 2],
            },
        ),
        (
            "custom:hrt_plus",
            {"gamma.validation_classes": 2, "compute.runs_per_chunk": 1},
            {
                "model.inverted_iterations": [2, 3],
                "model.plus.attention_scale": [10, 3],
            },
        ),
        (
            "custom:s2ga",
            {"train.epochs": 6, "train.patience": 1, "compute.runs_per_chunk": 3},
            {"train.learning_rate": [1e-6, 3e-3], "train.weight_decay": [0, 0.1]},
        ),
    ],
)
def test_a_swept_run_equals_the_single_run(
    tmp_path, compiled, no_winner, name, fields, grid
):
    config = api.load_config(name, SMALL | fields)
    entries = api.sweep(config, tmp_path / "sweep", grid, task())
    assert set(compiled) == {len(entries)}
    for corner in (0, 1):
        settings = {field: values[corner] for field, values in grid.items()}
        [entry] = [x for x in entries if x["settings"] == settings]
        changes = SMALL | fields | settings | {"data.validation_fold": 1}
        single = api.train(
            api.load_config(name, changes), tmp_path / str(corner), task()
        )
        assert_same_run(
            tmp_path / "sweep" / entry["workdir"],
            tmp_path / str(corner),
            tolerance=1e-3,
        )
        for key in ("zsl_top1", "gzsl_h", "gamma", "epochs", "calibration_error"):
            assert entry[key] == pytest.approx(single[key], abs=0.01), key


def test_runs_are_ranked_on_validation_and_the_winner_trains_on_all(finished, tmp_path):
    folder, entries = finished
    assert json.loads((folder / "sweep.json").read_text()) == entries
    assert [entry["rank"] for entry in entries] == [1, 2, 3, 4]
    means = [entry["mean"] for entry in entries]
    assert means == sorted(means, reverse=True) != means[::-1]
    assert {entry["scored_on"] for entry in entries} == {"validation"}
    assert Image.open(folder / "sweep.png").width > 500
    single = api.train(dazle(**entries[0]["settings"]), tmp_path, task())
    evaluated = api.evaluate(folder, task=task())
    for key in ("gzsl_h", "calibration_error"):
        assert evaluated[key] == single[key], key
    assert_same_run(folder / entries[0]["final"], tmp_path)


def test_test_images_change_no_rank(finished, tmp_path, no_winner):
    changed = FEATURES.copy()
    changed[task().test] *= -1
    entries = api.sweep(dazle(), tmp_path, RATES, task(changed))
    assert [x["workdir"] for x in entries] == [x["workdir"] for x in finished[1]]
    assert_same_sweep(entries, tmp_path, finished)


def test_it_compiles_once_and_reads_each_batch_once(
    finished, tmp_path, compiled, no_winner, monkeypatch
):
    read, reads = feed.Feed._read, []
    monkeypatch.setattr(feed, "RESIDENT_CPU_BYTES", 0)
    monkeypatch.setattr(feed.Feed, "_read", lambda *x: reads.append(x[1]) or read(*x))
    entries = api.sweep(dazle(), tmp_path, RATES, task())
    assert compiled == [4]
    log = (tmp_path / entries[0]["workdir"] / "log.jsonl").read_text().splitlines()
    trained = sum(json.loads(line)["images"] for line in log)
    assert sum(map(len, reads)) == trained + 10  # And a batch to compile for.
    assert_same_sweep(entries, tmp_path, finished, tolerance=1e-3)


@pytest.mark.parametrize("runs_per_chunk", [1, 99])
def test_a_diverged_run_harms_no_other(
    finished, tmp_path, compiled, no_winner, runs_per_chunk
):
    grid = RATES | {"train.learning_rate": [1e-3, 1e37, 1e-2]}
    config = dazle(**{"compute.runs_per_chunk": runs_per_chunk})
    entries = api.sweep(config, tmp_path, grid, task())
    assert_same_sweep(entries[:4], tmp_path, finished, tolerance=1e-3)
    for entry in entries[4:]:
        assert "in epoch 1" in entry["fault"]
        assert entry["settings"]["train.learning_rate"] == 1e37
    assert api.sweep(config, tmp_path, grid, task()) == entries
    assert compiled == [6, 2]
    with pytest.raises(api.InputError, match="No run of the sweep finished"):
        api.sweep(
            config, tmp_path, {"train.learning_rate": [1e37], "seed": [0]}, task()
        )


@pytest.mark.parametrize("saves", [2, 5])
def test_an_interrupted_sweep_ends_as_an_unbroken_one(
    finished, tmp_path, monkeypatch, saves
):
    save, left = Checkpoints.save, iter(range(saves))

    def save_some(*arguments):
        if next(left, None) is None:
            raise KeyboardInterrupt
        save(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "save", save_some)
        with pytest.raises(KeyboardInterrupt):
            api.sweep(dazle(), tmp_path, RATES, task())
    with pytest.raises(api.InputError, match="no winner yet"):
        api.TrainedRun(tmp_path)
    assert_same_sweep(api.sweep(dazle(), tmp_path, RATES, task()), tmp_path, finished)


def test_a_grid_too_large_for_memory_runs_in_chunks(
    finished, tmp_path, compiled, no_winner, monkeypatch
):
    require_room = devices.require_room
    monkeypatch.setattr(
        devices, "require_room", lambda runs, *_: require_room(runs, 10 * runs, 29)
    )
    entries = api.sweep(dazle(), tmp_path, RATES, task())
    assert compiled == [2, 2]
    assert_same_sweep(entries, tmp_path, finished, tolerance=1e-3)


def test_the_compiled_step_decides_what_fits(
    tmp_path, compiled, no_winner, monkeypatch
):
    monkeypatch.setattr(devices, "capacity", lambda: 1000)
    assert len(api.sweep(dazle(), tmp_path, {"seed": [0, 1]}, task())) == 2
    assert compiled == [2, 1, 1]


def test_a_wider_grid_keeps_finished_runs(finished, tmp_path, compiled, no_winner):
    folder = shutil.copytree(finished[0], tmp_path / "sweep")
    entries = api.sweep(dazle(), folder, RATES | {"seed": list(jnp.arange(3))}, task())
    kept = {x["workdir"]: x["train_seconds"] for x in finished[1]}
    assert (len(entries), compiled) == (6, [2])
    assert kept.items() < {x["workdir"]: x["train_seconds"] for x in entries}.items()
    with pytest.raises(api.InputError, match="epochs is 2 there and 3 here"):
        api.sweep(dazle(**{"train.epochs": 3}), folder, RATES, task())


def test_the_winner_serves_until_there_is_another(finished, tmp_path):
    folder = shutil.copytree(finished[0], tmp_path / "sweep")
    with pytest.raises(api.InputError, match="has 4 folds"):
        api.sweep(dazle(), folder, {"data.validation_fold": [9]}, task())
    assert api.TrainedRun(folder).folder.path == folder / finished[1][0]["final"]


def test_folds_are_averaged_and_do_not_compete(tmp_path, no_winner):
    grid = {"model.prototypes.scale": [1e-30, 30], "data.validation_fold": [1, 2]}
    config = api.load_config("custom:closed_form", SMALL)
    entries = api.sweep(config, tmp_path, grid, task(), rank_by="gzsl_h")
    assert [x["settings"]["model.prototypes.scale"] for x in entries] == [
        30,
        30,
        1e-30,
        1e-30,
    ]
    assert entries[0]["mean"] == pytest.approx(
        np.mean([x["gzsl_h"] for x in entries[:2]])
    )


def test_the_best_mean_wins_and_not_the_luckiest_seed(tmp_path, no_winner, monkeypatch):
    scores = {(1e-3, 0): 10, (1e-3, 1): 90, (1e-2, 0): 55, (1e-2, 1): 65}

    def outcomes(runs, *_, **__):
        found = (scores[x.train.learning_rate, x.seed] for x, _ in runs)
        return [sweeping.Outcome({"zsl_top1": x}) for x in found]

    monkeypatch.setattr(sweeping, "train_together", outcomes)
    entries = api.sweep(dazle(), tmp_path, RATES, task())
    assert [x["zsl_top1"] for x in entries] == [55, 65, 10, 90]
    assert [x["mean"] for x in entries] == [60, 60, 50, 50]
    assert "final" in entries[0]


def test_fields_that_change_shapes_are_grouped(tmp_path, compiled, no_winner):
    grid = {"model.inverted_iterations": [1, 2], "seed": [0, 1]}
    entries = api.sweep(
        api.load_config("custom:hrt_plus", SMALL), tmp_path, grid, task()
    )
    assert compiled == [2, 2]
    for entry in entries:
        routes = any("routing" in name for name in weights(tmp_path / entry["workdir"]))
        assert routes == (entry["settings"]["model.inverted_iterations"] == 2)


def test_the_command_prints_a_table_and_predict_takes_its_folder(
    shapes_root, tmp_path, capsys
):
    workdir = f"--workdir={tmp_path}"
    sweep.main(
        [
            *(
                "--config=custom:closed_form",
                workdir,
                f"--config.data.root={shapes_root}",
            ),
            *(
                "--config.backbone.name=random-filters",
                "--config.backbone.image_size=48",
            ),
            *("--grid", "model.prototypes.ridge=0.1, 1e-1,10,", "--rank-by=gzsl_h"),
        ]
    )
    table = capsys.readouterr().out.splitlines()
    assert table[1].split()[:3] == ["rank", "model.prototypes.ridge", "T1"]
    assert sorted(line.split()[1] for line in table[2:4]) == ["0.1", "10.0"]
    assert not table[4]
    predict.main([workdir, str(shapes_root / "images/red-red/0.png"), "--json"])
    assert (
        json.loads(capsys.readouterr().out)["predictions"][0]["class"] in shapes.KINDS
    )
    evaluate.main([workdir])
    assert "On the test images" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("grids", "message"),
    [
        (["learning_rate=1"], "Did you mean train.learning_rate"),
        (["seed"], "has no values"),
        (["seed=0,x"], "seed takes a whole number, not 'x'"),
        (["train.learning_rate=1,-1"], "must be above 0"),
        (["data.validation_fold=0,1"], "never ranks"),
        (["model.name=hrt,hurt"], "'hurt', which is unknown"),
        (
            [f"{x}={','.join(map(str, range(99)))}" for x in ("seed", "data.seed")],
            "9,801 runs",
        ),
    ],
)
def test_a_bad_grid_is_refused_before_anything_is_written(tmp_path, grids, message):
    with fails(message):
        sweep.main(
            ["--config=demo", f"--workdir={tmp_path}", *(f"--grid={x}" for x in grids)]
        )
    assert not list(tmp_path.iterdir())


def test_bad_arguments_from_python_are_named(tmp_path):
    for grid, message in [
        ({}, "empty"),
        ({"seed": 3}, "takes a list"),
        ({"seed": [[0, 1]]}, "takes a list"),
        ({"data.split": ["scs", "sce"]}, "cannot be ranked"),
        ({"seed": [0.5]}, "seed takes"),
        ({"sed": [0]}, "Did you mean seed"),
    ]:
        with pytest.raises(api.InputError, match=message):
            api.sweep(dazle(), tmp_path, grid, task())
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(api.InputError, match="not a sweep's folder"):
        api.sweep(dazle(), tmp_path, RATES, task())
