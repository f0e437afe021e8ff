"""train, evaluate and extract, on a tiny CUB."""

import json
import re
import shutil
import subprocess
import sys

import filelock
import numpy as np
import pytest
import tiny_cub
from PIL import Image
from tasks import fails, weights

from hrt_jax import evaluate, extract, train
from hrt_jax.__main__ import VERBS
from hrt_jax.runs.checkpoints import Checkpoints

TINY = [
    "--config=cub:released",
    "--config.semantics.attribute_vectors=random",
    "--config.backbone.name=random-filters",
    "--config.backbone.image_size=32",
    "--config.model.primary_capsules=3",
    "--config.train.batch_size=6",
    "--config.train.epochs=3",
    "--config.train.calibrate=false",
]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tiny_cub.write(tmp_path_factory.mktemp("cub"))


@pytest.fixture(scope="module")
def run_train(root):
    def run_train(workdir, *flags):
        train.main(
            [*TINY, f"--config.data.root={root}", f"--workdir={workdir}", *flags]
        )
        return workdir

    return run_train


@pytest.fixture(scope="module")
def finished(run_train, tmp_path_factory):
    return run_train(tmp_path_factory.mktemp("run"))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_run_leaves_a_log_and_results(finished):
    log = [json.loads(x) for x in (finished / "log.jsonl").read_text().splitlines()]
    assert [entry["epoch"] for entry in log] == [1, 2, 3]
    for entry in log:
        terms = entry["cross_entropy"], entry["calibration"], entry["regression"]
        assert entry["loss"] == pytest.approx(np.dot(terms, [1, 0.1, 0.033]), rel=1e-5)
    results = json.loads((finished / "results.json").read_text())
    assert results.keys() >= {"zsl_top1", "gzsl_unseen", "gzsl_seen", "gzsl_h"}
    assert (results["gamma"], results["scored_on"]) == (1.5, "test")
    seconds = sum(entry["seconds"] for entry in log)
    assert results["train_images_per_second"] == pytest.approx(36 / seconds)


def test_evaluate_repeats_the_results_after_run_and_data_have_moved(
    finished, root, tmp_path, capsys
):
    workdir = shutil.copytree(finished, tmp_path / "run")
    expected = json.loads((workdir / "results.json").read_text())
    (workdir / "results.json").unlink()
    moved, before = shutil.copytree(root, tmp_path / "data"), contents(workdir)
    evaluate.main([f"--workdir={workdir}", "--json", "--config.data.root", str(moved)])
    assert json.loads(capsys.readouterr().out) == expected
    assert contents(workdir) == before


def test_a_finished_run_is_printed_and_left_as_it_is(
    run_train, finished, tmp_path, capsys
):
    workdir = shutil.copytree(finished, tmp_path / "run")
    shutil.rmtree(workdir / "checkpoints")
    before = contents(tmp_path)
    run_train(workdir, f"--config.features.dir={tmp_path / 'features'}")
    assert "Harmonic mean" in capsys.readouterr().out
    assert contents(tmp_path) == before


def test_a_resumed_run_equals_an_unbroken_one(
    run_train, finished, root, tmp_path, tmp_path_factory, monkeypatch
):
    save = Checkpoints.save

    def interrupt_the_second(self, epoch, state):
        if epoch == 2:
            raise KeyboardInterrupt
        save(self, epoch, state)

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "save", interrupt_the_second)
        with pytest.raises(SystemExit, match="130"):
            run_train(tmp_path)
    with fails("reach epoch 1 of 3"):
        evaluate.main([f"--workdir={tmp_path}"])
    moved = shutil.copytree(root, tmp_path_factory.mktemp("moved") / "data")
    run_train(tmp_path, f"--config.data.root={moved}")
    record = json.loads((tmp_path / "run.json").read_text())
    assert record["config"]["data"]["root"] == str(moved)
    np.testing.assert_equal(weights(tmp_path), weights(finished))
    assert len((tmp_path / "log.jsonl").read_text().splitlines()) == 3


def test_test_images_change_no_weight(run_train, finished, root, tmp_path):
    changed = shutil.copytree(root, tmp_path / "data")
    for name in tiny_cub.NAMES:
        if tiny_cub.part_of(name) != "trainval":
            Image.new("RGB", (20, 20), "red").save(
                changed / "CUB_200_2011/images" / name
            )
    flag = f"--config.data.root={changed}"
    np.testing.assert_equal(
        weights(run_train(tmp_path / "run", flag)), weights(finished)
    )
    with fails("have changed: images"):
        run_train(finished, flag)
    with fails("have changed: images"):
        evaluate.main([f"--workdir={finished}", flag])


def test_other_runs_and_other_files_are_not_overwritten(run_train, finished, tmp_path):
    before = contents(finished)
    with fails("another config: train.epochs is 3 there and 4 here"):
        run_train(finished, "--config.train.epochs=4")
    assert contents(finished) == before
    with fails("lies in the run folder"):
        run_train(tmp_path, f"--config.features.dir={tmp_path / 'features'}")
    (tmp_path / "thesis.tex").touch()
    with fails("not a run folder"):
        run_train(tmp_path)
    with fails("not a run folder"):
        evaluate.main([f"--workdir={tmp_path}"])


def test_two_commands_cannot_share_a_run(run_train, tmp_path):
    with filelock.FileLock(tmp_path / ".lock"), fails("Another command"):
        run_train(tmp_path)


def test_a_diverged_run_stops_and_saves_nothing(run_train, tmp_path):
    with fails("loss turned NaN in epoch 1.*learning_rate"):
        run_train(tmp_path, "--config.train.learning_rate=1e30")
    assert not {"checkpoints", "results.json"} & {x.name for x in tmp_path.iterdir()}


def test_a_damaged_checkpoint_is_named_and_can_be_redone(run_train, finished, tmp_path):
    workdir = shutil.copytree(finished, tmp_path / "run")
    (workdir / "weights.npz").write_bytes(b"PK")
    with fails("weights.npz is damaged.*Delete"):
        evaluate.main([f"--workdir={workdir}"])
    (workdir / "weights.npz").unlink()
    last = workdir / "checkpoints/3"
    for path in contents(last / "params"):
        path.write_bytes(path.read_bytes()[:20])
    with fails("checkpoints/3 is damaged.*Delete"):
        evaluate.main([f"--workdir={workdir}"])
    shutil.rmtree(last)
    (workdir / "results.json").unlink()
    np.testing.assert_equal(weights(run_train(workdir)), weights(finished))


def test_a_newer_run_format_is_refused(finished, tmp_path):
    record = json.loads((finished / "run.json").read_text())
    (tmp_path / "run.json").write_text(json.dumps(record | {"format": 99}))
    with fails("format 99.*Upgrade"):
        evaluate.main([f"--workdir={tmp_path}"])


def test_extracted_features_must_fit_the_config(run_train, root, tmp_path, capsys):
    flag = f"--config.features.dir={tmp_path / 'features'}"
    extract.main([*TINY, f"--images={root}", flag])
    assert capsys.readouterr().out.strip() == str(tmp_path / "features")
    for view in ("centre", "augmented"):
        shard = np.load(tmp_path / "features" / view / "regions-00000.npy")
        assert shard.shape == (30, 4, 256)
    with fails("do not fit the config: size is 32 there and 16"):
        run_train(tmp_path / "run", flag, "--config.backbone.image_size=16")
    assert not (tmp_path / "run").exists()
    shard = tmp_path / "features/centre/regions-00000.npy"
    np.save(shard, np.nan * np.load(shard))
    with fails("stored features hold values that are not finite"):
        run_train(tmp_path / "run", flag)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--config.train.epoch=2", "Did you mean train.epochs?"),
        ("--config.epochs=2", "Did you mean train.epochs?"),
        ("--workdri=x", "Did you mean --workdir?"),
        ("--config.train.epochs=2.5", "takes a whole number"),
        ("--config.train.epochs=0", "must be above 0"),
        ("--config.train.learning_rate=nan", "must be finite"),
        ("--config.seed=-1", "must not be negative"),
        ("--config.features.second_view=maybe", "true or false"),
        ("--config.data.root", "needs a value"),
        ("--config.train.optimizer=sgd", "Known: rmsprop, adam"),
        ("--config.data.name=birds", "Known: custom, cub, sun"),
        ("--config=cub:relaesed", "Known: released, printed"),
        ("--config=cube", "no config file cube.*cub, cub_best, cub_s2ga"),
    ],
)
def test_mistyped_flags_are_named(run_train, tmp_path, flag, message):
    with fails(message):
        run_train(tmp_path / "run", flag)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("config.train.epoks = 3", "line 4.*epoks"),
        ("config.train.epochs = 'x'", "line 4.*epochs"),
        ("config.data.root = None", "data.root is None"),
        ("config.train.epochs = (", "SyntaxError"),
    ],
)
def test_faults_in_a_config_file_are_placed(tmp_path, line, message):
    lines = ["config = base_config()", line, "return config"]
    (path := tmp_path / "mine.py").write_text(
        "from hrt_jax.config import base_config\ndef get_config():\n "
        + "\n ".join(lines)
    )
    with fails(message):
        train.main([f"--config={path}", f"--workdir={tmp_path / 'run'}"])


@pytest.mark.parametrize("verb", VERBS)
def test_every_flag_has_help(verb, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "9999")
    with pytest.raises(SystemExit, match="0"):
        VERBS[verb].main(["--help"])
    text = capsys.readouterr().out
    assert VERBS[verb].__doc__.splitlines()[0] in text
    entries = re.findall(r"(?m)^  \S.*(?:\n {6}.*)?", text)
    assert len(entries) > 2
    assert all(re.search(r"\S\s{2,}\w", x) or "same command" in x for x in entries)


def test_a_fault_ends_the_process_with_one_line(tmp_path):
    command = [sys.executable, "-m", "hrt_jax", "train", "--config=demo", "--seed=1"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 1
    assert done.stderr.count("\n") == 1
    assert "no flag --seed" in done.stderr
