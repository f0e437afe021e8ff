"""Downloads, against a server on loopback."""

import dataclasses
import functools
import http.server
import shutil
import socket
import tarfile
import threading

import pytest
import tiny_cub
from tasks import read

from hrt_jax import train
from hrt_jax.archives import ensure_unpacked
from hrt_jax.data import SOURCES, cub, sources, xlsa17
from hrt_jax.errors import InputError
from hrt_jax.semantics.attribute_vectors import GLOVE, embed_phrases
from hrt_jax.storage import sha256


@pytest.fixture
def archives(tmp_path, monkeypatch):
    """Tiny forms of CUB's two archives and GloVe's, served from tmp_path/served."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    source, served = tiny_cub.write(tmp_path / "source"), tmp_path / "served"
    (source / "xlsa17/data/CUB/res101.mat").touch()
    shutil.make_archive(served / "xlsa17", "zip", source, "xlsa17")
    with tarfile.open(served / "CUB_200_2011.tgz", "w:gz") as tar:
        for name in ("CUB_200_2011", "attributes.txt"):
            tar.add(source / name, name)
    (source / GLOVE.marker).write_text("bill 1 0\nwing 0 2\n")
    shutil.make_archive(served / "glove.6B", "zip", source, GLOVE.marker)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=served)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield [
            dataclasses.replace(
                x,
                url=f"http://127.0.0.1:{server.server_port}/{x.name}",
                sha256=sha256(
                    source / x.marker if x.checksum_of_marker else served / x.name
                ),
            )
            for x in (cub.IMAGES, xlsa17.archive("CUB"), GLOVE)
        ]
        server.shutdown()


@pytest.fixture
def unreachable(archives):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        host = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        yield [dataclasses.replace(x, url=f"{host}/{x.name}") for x in archives]


def test_missing_archives_are_downloaded_once(tmp_path, archives, unreachable, capsys):
    ensure_unpacked(archives, root := tmp_path / "data")
    assert "100%" in capsys.readouterr().err
    task = read("cub", root)
    assert len(task.images) == len(tiny_cub.NAMES)
    vectors = embed_phrases("glove", task.attributes.phrases, root)
    assert vectors.tolist() == [[1, 0], [0, 0], [0, 2]]
    assert not list(root.rglob("res101.mat"))
    for archive in archives:
        (root / archive.name).unlink()
    ensure_unpacked(unreachable, root)


@pytest.mark.parametrize("which", [0, 1])
def test_a_download_with_the_wrong_checksum_leaves_nothing(tmp_path, archives, which):
    with pytest.raises(InputError, match="wrong checksum"):
        ensure_unpacked(
            [dataclasses.replace(archives[which], sha256="0")], tmp_path / "data"
        )
    assert {path.name for path in (tmp_path / "data").iterdir()} <= {".lock"}


def test_offline_the_message_names_every_file_and_its_place(tmp_path, unreachable):
    with pytest.raises(InputError) as error:
        ensure_unpacked(unreachable, root := tmp_path / "data")
    for text in (str(root), *(archive.url for archive in unreachable)):
        assert text in str(error.value)

    shutil.copytree(tmp_path / "served", root, dirs_exist_ok=True)
    (root / "attributes.txt").write_text("1 mine\n2 own\n3 names\n")
    ensure_unpacked(unreachable, root)
    assert read("cub", root).attributes.names == ("mine", "own", "names")


@pytest.mark.parametrize("which", [0, 1])
def test_a_users_damaged_archive_is_named_and_kept(tmp_path, archives, which):
    path = tmp_path / archives[which].name
    path.write_bytes(b"half")
    with pytest.raises(InputError, match=rf"{path.name}.*damaged"):
        ensure_unpacked([archives[which]], tmp_path)
    assert path.read_bytes() == b"half"


def test_train_asks_for_cub_and_glove_together(tmp_path, unreachable, monkeypatch):
    *for_cub, glove = unreachable
    monkeypatch.setitem(
        SOURCES, "cub", SOURCES["cub"]._replace(archives=lambda _: for_cub)
    )
    monkeypatch.setattr(sources, "GLOVE", glove)
    flags = [f"--config.data.root={tmp_path / 'data'}", f"--workdir={tmp_path / 'run'}"]
    with pytest.raises(SystemExit, match=r"(?s)tgz\n.*xlsa17\.zip\n.*glove\.6B\.zip"):
        train.main(["--config=cub", *flags])
