"""Kills at random moments, full disks and rival commands lose nothing.

HRT_JAX_TEST_KILLS=10 repeats each kill that often.
"""

import errno
import functools
import http.server
import io
import itertools
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tarfile
import threading
import time
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
from tasks import assert_same_run, fails

from hrt_jax import api, extract, sweep, train
from hrt_jax.errors import InputError
from hrt_jax.io import archives
from hrt_jax.io.storage import sha256

KILLS = int(os.environ.get("HRT_JAX_TEST_KILLS", 1))
# Small shards, so that a kill falls among several.
COMMAND = """
import sys
from hrt_jax.__main__ import VERBS
from hrt_jax.features import store
store.SHARD_IMAGES = 4
VERBS[sys.argv[1]].main(sys.argv[2:])
"""
DOWNLOAD = """
import pathlib, sys
from hrt_jax.io.archives import Archive, ensure_unpacked
from hrt_jax.cli.command import command
url, digest, root = sys.argv[1:]
archive = Archive((url,), (digest,), "0/0")
command(lambda _: ensure_unpacked([archive], pathlib.Path(root)))()
"""


@pytest.fixture(scope="module")
def flags(shapes_root):
    return [
        *("--config=demo", "--config.model.name=dazle", "--config.data.name=custom"),
        *(f"--config.data.root={shapes_root}", "--config.backbone.image_size=48"),
        *("--config.train.epochs=3", "--config.compute.extraction_batch_size=2"),
    ]


@pytest.fixture(scope="module")
def unbroken(flags, tmp_path_factory):
    train.main([*flags, f"--workdir={(folder := tmp_path_factory.mktemp('run'))}"])
    return folder


def start(script, *arguments):
    # A shell's background job, as these tests may be, would ignore Ctrl-C.
    heed = "import signal as s; s.signal(s.SIGINT, s.default_int_handler)\n"
    command = [sys.executable, "-c", heed + script, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL)


def wait_until_begun(process, folder):
    while not folder.exists() and process.poll() is None:
        time.sleep(0.005)


def killed_folders(start_in, tmp_path):
    """Yields a folder where the work ran whole, then some where it was killed."""
    process = start_in(whole := tmp_path / "whole")
    wait_until_begun(process, whole)
    began = time.time()
    assert process.wait() == 0
    # A process takes a while to end after its last write.
    span = max(path.stat().st_ctime for path in whole.rglob("*")) - began
    yield whole
    rng = random.Random(0)
    folders = (tmp_path / str(number) for number in itertools.count())
    for kill in [signal.SIGKILL, signal.SIGINT] * KILLS:
        for folder in itertools.islice(folders, 5):  # It may end before the signal.
            wait_until_begun(process := start_in(folder), folder)
            time.sleep(delay := rng.uniform(0, span))
            process.send_signal(kill)
            if process.wait(timeout=60):
                break
            span = delay
        assert process.returncode in (-kill, 130)
        yield folder


def files_in(folder):
    paths = (x for x in folder.rglob("*") if x.is_file() and x.name != ".lock")
    return {path.relative_to(folder): path.read_bytes() for path in paths}


def stored_rows(folder):
    manifest = json.loads((folder / "centre/manifest.json").read_text())
    rows = {}
    for number, shard in enumerate(manifest["shards"]):
        regions = np.load(folder / f"centre/regions-{number:05d}.npy")
        rows |= {key: x for (_, key), x in zip(shard["images"], regions, strict=True)}
    return rows


def test_a_killed_download_ends_with_the_same_files(tmp_path, monkeypatch):
    class Slow(http.server.SimpleHTTPRequestHandler):
        def copyfile(self, source, target):
            while block := source.read(1 << 17):
                target.write(block)
                time.sleep(0.01)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with zipfile.ZipFile(path := tmp_path / "data.zip", "w") as zipped:
        for number in range(600):
            content = random.Random(number).randbytes(4000)
            zipped.writestr(f"{number % 9}/{number}", content)
    handler = functools.partial(Slow, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        source = f"http://127.0.0.1:{server.server_port}/data.zip", sha256(path)
        folders = killed_folders(functools.partial(start, DOWNLOAD, *source), tmp_path)
        expected = files_in(next(folders))
        assert len(expected) == 601
        archive = archives.Archive(source[:1], source[1:], "0/0")
        for folder in folders:
            archives.ensure_unpacked([archive], folder)
            assert files_in(folder).items() >= expected.items()
        server.shutdown()


def test_a_killed_extraction_ends_with_the_same_features(flags, tmp_path):
    def start_in(folder):
        return start(COMMAND, "extract", *flags, f"--config.features.dir={folder}")

    expected = stored_rows(next(folders := killed_folders(start_in, tmp_path)))
    for folder in folders:
        extract.main([*flags, f"--config.features.dir={folder}"])
        np.testing.assert_equal(stored_rows(folder), expected)


def test_killed_training_ends_with_the_same_weights(flags, unbroken, tmp_path):
    def start_in(folder):
        return start(COMMAND, "train", *flags, f"--workdir={folder}")

    for folder in killed_folders(start_in, tmp_path):
        train.main([*flags, f"--workdir={folder}"])
        assert_same_run(folder, unbroken)
        assert files_in(folder).keys() >= {
            x for x in files_in(unbroken) if not x.parent.name
        }


def test_a_killed_sweep_ends_with_the_same_weights(flags, tmp_path):
    flags = [*flags, "--grid=seed=0,1,2", "--config.train.calibrate=false"]
    sweep.main([*flags, f"--workdir={(expected := tmp_path / 'expected')}"])
    runs = [path.parent.relative_to(expected) for path in expected.rglob("weights.npz")]
    assert len(runs) == 4

    def start_in(folder):
        return start(COMMAND, "sweep", *flags, f"--workdir={folder}")

    for folder in killed_folders(start_in, tmp_path):
        sweep.main([*flags, f"--workdir={folder}"])
        for run in runs:
            assert_same_run(folder / run, expected / run)


def test_two_commands_share_a_cache(flags, unbroken, tmp_path):
    shared = f"--config.features.dir={tmp_path / 'features'}"
    names = [tmp_path / "first", tmp_path / "second"]
    rivals = [start(COMMAND, "train", *flags, shared, f"--workdir={x}") for x in names]
    assert [process.wait() for process in rivals] == [0, 0]
    for folder in names:
        assert_same_run(folder, unbroken)


@pytest.mark.parametrize("largest_file", [500, 20_000, 500_000])
def test_a_write_that_fails_is_named_and_can_be_redone(
    flags, unbroken, tmp_path, largest_file
):
    limit = f"import resource as r; r.setrlimit(r.RLIMIT_FSIZE, ({largest_file},) * 2)"
    command = [sys.executable, "-c", limit + COMMAND, "train", *flags]
    done = subprocess.run(
        [*command, f"--workdir={tmp_path}"], capture_output=True, text=True
    )
    assert done.returncode == 1
    assert f"error: Could not write {tmp_path}" in done.stderr
    assert f"({os.strerror(errno.EFBIG)})" in done.stderr
    assert "command.py" not in done.stderr  # As it would be in a traceback.
    assert not list(tmp_path.rglob("*.hrt_jax-part"))
    train.main([*flags, f"--workdir={tmp_path}"])
    assert_same_run(tmp_path, unbroken)


def test_extraction_checks_for_room_before_it_stores(flags, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=400_000))
    with fails("features need .* are free.*features.dir"):
        extract.main([*flags, f"--config.features.dir={tmp_path}"])
    assert not list(tmp_path.rglob("*.npy"))


def test_a_read_only_cache_serves_what_it_has(flags, unbroken, tmp_path, monkeypatch):
    def refuse(path, flags, *arguments, **options):
        if str(path).startswith(os.environ["HRT_JAX_CACHE"]) and flags & os.O_CREAT:
            raise OSError(errno.EROFS, "Read-only file system", str(path))
        return os_open(path, flags, *arguments, **options)

    os_open = os.open  # Permissions would not stop the tests' user if that is root.
    monkeypatch.setattr(os, "open", refuse)
    train.main([*flags, f"--workdir={tmp_path}"])
    assert_same_run(tmp_path, unbroken)
    with fails("Could not write .*Read-only.*HRT_JAX_CACHE"):
        extract.main([*flags, "--config.backbone.image_size=80"])


def test_a_cut_off_checkpoint_is_named_and_the_one_before_serves(
    flags, unbroken, tmp_path
):
    folder = shutil.copytree(unbroken, tmp_path / "run")
    for name in ("results.json", "weights.npz"):
        (folder / name).unlink()
    for path, content in files_in(last := folder / "checkpoints/3").items():
        (last / path).write_bytes(content[: len(content) // 2])
    with fails("checkpoints/3 is damaged.*Delete that folder"):
        train.main([*flags, f"--workdir={folder}"])
    shutil.rmtree(last)
    train.main([*flags, f"--workdir={folder}"])
    assert_same_run(folder, unbroken)


@pytest.mark.parametrize("kind", ["zip", "parent", "absolute", "link"])
def test_an_archive_writes_nothing_outside_its_folder(tmp_path, kind):
    (root := tmp_path / "deep/data").mkdir(parents=True)
    outside = tmp_path / "outside"
    name = {"absolute": str(outside), "link": "link/outside"}.get(
        kind, "../../../../outside"
    )
    if kind == "zip":
        with zipfile.ZipFile(path := root / "a.zip", "w") as zipped:
            zipped.writestr(name, "x")
    else:
        with tarfile.open(path := root / "a.tgz", "w:gz") as tar:
            if kind == "link":
                link = tarfile.TarInfo("link")
                link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
                tar.addfile(link)
            tar.addfile(tarfile.TarInfo(name), io.BytesIO())
    with pytest.raises(InputError, match=path.name):
        archives.ensure_unpacked(
            [archives.Archive((f"x/{path.name}",), (sha256(path),), "mark")], root
        )
    assert not outside.exists()


@pytest.mark.parametrize("name", ["weights.npz", "semantics.npz"])
def test_a_pickle_in_a_run_folder_is_never_loaded(unbroken, tmp_path, name):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    folder = shutil.copytree(unbroken, tmp_path / "run")
    np.savez(folder / name, class_names=np.array([MakesAFolder()]))
    with pytest.raises(InputError, match=f"{name} is damaged"):
        api.TrainedRun(folder)
    assert not (tmp_path / "ran").exists()
