"""Four simulated devices, and two processes on loopback, against one device."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import filelock
import pytest
from tasks import assert_same_run, fails

from hrt_jax import api, train

HRT = [
    "--config=demo",
    "--config.model.primary_capsules=2",
    "--config.model.em_iterations=2",
    "--config.compute.chunk_size=2",
]
PLUS = [
    "--config=custom:hrt_plus",
    "--config.train.min_epoch_steps=0",
    "--config.gamma.validation_classes=2",
]
GRID = ["--grid=train.learning_rate=0.01,0.003,1e37", "--grid=seed=0,1"]
STREAMED, RESIDENT = 0, 10**9


@pytest.fixture
def job(shapes_root, tmp_path):
    """Runs a command, and returns each process's status and output."""

    def job(name, verb, flags, *, devices=1, processes=1, saves=0, feed=STREAMED):
        flags = [
            *flags,
            *("--config.data.name=custom", f"--config.data.root={shapes_root}"),
            *(
                "--config.backbone.name=random-filters",
                "--config.backbone.image_size=48",
            ),
            *("--config.train.epochs=2", "--config.train.batch_size=10"),
            *(
                "--config.train.calibrate=false",
                "--config.compute.matmul_precision=float32",
            ),
            f"--config.features.dir={tmp_path / name}-features",
            f"--workdir={tmp_path / name}",
        ]
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"--coordinator=127.0.0.1:{free.getsockname()[1]}"
        env = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"}
        started = []
        for index in range(processes):
            own = [address, f"--processes={processes}", f"--process={index}"]
            command = [sys.executable, Path(__file__).parents[1] / "helpers/job.py"]
            command += [tmp_path / f"{name}{index}.json", str(saves), str(feed), verb]
            command += flags + own * (processes > 1)
            started.append(subprocess.Popen(command, env=env, stdout=subprocess.PIPE))
        try:
            outputs = [process.communicate(timeout=300)[0] for process in started]
        finally:
            for process in started:
                process.kill()
        return [process.returncode for process in started], outputs

    return job


def notes(folder, name):
    return json.loads((folder / f"{name}.json").read_text())


def assert_same_results(first, second):
    assert_same_run(first, second, tolerance=1e-3)
    first, second = (api.TrainedRun(x).results for x in (first, second))
    for key in ("zsl_top1", "gzsl_h", "gamma", "calibration_error"):
        assert first[key] == pytest.approx(second[key], abs=0.01), key


def assert_same_sweeps(first, second):
    entries, others = (notes(folder, "sweep") for folder in (first, second))
    assert ["fault" in x for x in entries] == [False] * 4 + [True] * 2
    assert {x["workdir"] for x in entries[:4]} == {x["workdir"] for x in others[:4]}
    for entry in entries[:4]:
        assert_same_results(first / entry["workdir"], second / entry["workdir"])


def test_batches_split_over_devices_or_processes_give_the_same_run(job, tmp_path):
    assert job("one", "train", HRT)[0] == [0]
    assert job("four", "train", HRT, devices=4, feed=RESIDENT)[0] == [0]
    assert_same_results(tmp_path / "four", tmp_path / "one")

    statuses, outputs = job("two", "train", HRT, processes=2)
    assert statuses == [0, 0]
    assert [b"Harmonic mean" in output for output in outputs] == [True, False]
    assert_same_results(tmp_path / "two", tmp_path / "one")
    whole = notes(tmp_path, "one0")
    for name in ("two0", "two1"):
        assert notes(tmp_path, name)["decoded"] == whole["decoded"] / 2 == 42
        assert notes(tmp_path, name)["rows"] < 0.55 * whole["rows"]
    assert not list((tmp_path / "two-features").rglob("share-*"))

    assert job("broken", "train", HRT, processes=2, saves=1)[0] == [-9, -9]
    assert not (tmp_path / "broken/checkpoints/2").exists()
    assert job("broken", "train", HRT, processes=2)[0] == [0, 0]
    assert_same_run(tmp_path / "broken", tmp_path / "two")


def test_runs_split_over_devices_or_processes_give_the_same_sweep(job, tmp_path):
    assert job("one", "sweep", PLUS + GRID)[0] == [0]
    assert job("four", "sweep", PLUS + GRID, devices=4, saves=3)[0] == [-9]
    # What four devices in one process began, two processes of two finish.
    options = {"devices": 2, "processes": 2, "feed": RESIDENT}
    assert job("four", "sweep", PLUS + GRID, **options)[0] == [0, 0]
    assert_same_sweeps(tmp_path / "four", tmp_path / "one")


def test_a_fault_in_one_process_ends_the_job(job, tmp_path, capfd):
    (tmp_path / "held").mkdir()
    with filelock.FileLock(tmp_path / "held/.lock"):
        assert job("held", "train", HRT, processes=2)[0][0] == 1
    assert "error: Another command is training" in capfd.readouterr().err


def test_the_flags_of_a_job_go_together():
    with fails("--processes N and --process I go together"):
        train.main(["--config=demo", "--processes=2"])
