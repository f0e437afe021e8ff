"""Downloads, against a server on loopback."""

import dataclasses
import hashlib
import http.server
import io
import random
import shutil
import signal
import socket
import subprocess
import sys
import tarfile
import threading
import time
import zipfile
from types import SimpleNamespace

import pytest
import tiny_cub
from tasks import read

from hrt_jax import train
from hrt_jax.data import SOURCES, sources
from hrt_jax.data.benchmarks import cub, nabirds, xlsa17
from hrt_jax.errors import InputError
from hrt_jax.io import downloads
from hrt_jax.io.archives import Archive, ensure_unpacked
from hrt_jax.io.storage import sha256
from hrt_jax.semantics.attribute_vectors import GLOVE, embed_phrases


def zip_of(seed, size=20_000):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as zipped:
        zipped.writestr(zipfile.ZipInfo("bulk"), random.Random(seed).randbytes(size))
        zipped.writestr(zipfile.ZipInfo("mark"), "mark")
    return buffer.getvalue()


CONTENT, OTHER = zip_of(0), zip_of(1)


@dataclasses.dataclass
class Reply:
    content: bytes = CONTENT
    status: int = 200
    headers: dict = dataclasses.field(default_factory=dict)
    heeds_range: bool = True
    longest_range: int = sys.maxsize
    ends_after: int | None = None
    stalls: bool = False
    before: object = lambda: None


class Handler(http.server.BaseHTTPRequestHandler):
    """Gives a path's replies in turn, and then repeats the last."""

    def do_GET(self):
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.starts.setdefault(self.path, []).append(start)
        replies = self.server.replies[self.path]
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        if reply is None:
            return
        reply.before()
        status, body, headers = reply.status, reply.content, dict(reply.headers)
        if status == 200 and start and reply.heeds_range:
            body = body[start:][: reply.longest_range]
            status = 206 if body else 416
            span = f"{start}-{start + len(body) - 1}" if body else "*"
            headers["Content-Range"] = f"bytes {span}/{len(reply.content)}"
        self.send_response(status)
        for header in {"Content-Length": len(body), **headers}.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body[: reply.ends_after])
        if reply.stalls:
            self.rfile.read()

    def log_message(self, *_):
        pass


@pytest.fixture
def host(monkeypatch):
    """`serve` gives an address its replies; `starts` tells the offsets asked of it."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.replies, server.starts = {}, {}
        origin = f"http://127.0.0.1:{server.server_port}"

        def serve(*replies, name="a.zip"):
            path = f"/{len(server.replies)}/{name}"
            server.replies[path] = list(replies)
            return origin + path

        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield SimpleNamespace(
            serve=serve, starts=lambda url: server.starts.get(url[len(origin) :], [])
        )
        server.shutdown()


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The back-off's seconds, which are listed and not slept."""
    clock = SimpleNamespace(sleep=(seconds := []).append, time=time.time)
    monkeypatch.setattr("urllib3.util.retry.time", clock)
    return seconds


@pytest.fixture
def refusing(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{deaf.getsockname()[1]}"


@pytest.fixture
def archives(tmp_path, host):
    """Tiny forms of CUB's two archives and GloVe's, served from tmp_path/served."""
    source, served = tiny_cub.write(tmp_path / "source"), tmp_path / "served"
    (source / "xlsa17/data/CUB/res101.mat").touch()
    shutil.make_archive(served / "xlsa17", "zip", source, "xlsa17")
    with tarfile.open(served / "CUB_200_2011.tgz", "w:gz") as tar:
        for name in ("CUB_200_2011", "attributes.txt"):
            tar.add(source / name, name)
    (source / GLOVE.marker).write_text("bill 1 0\nwing 0 2\n")
    shutil.make_archive(served / "glove.6B", "zip", source, GLOVE.marker)
    return [
        dataclasses.replace(
            x,
            urls=(host.serve(Reply((served / x.name).read_bytes()), name=x.name),),
            checksums=(
                sha256(source / x.marker if x.checksum_of_marker else served / x.name),
            ),
        )
        for x in (cub.IMAGES, xlsa17.archive("CUB"), GLOVE)
    ]


@pytest.fixture
def unreachable(archives, refusing):
    return [
        dataclasses.replace(x, urls=(f"{refusing}/{x.name}", f"{refusing}/2/{x.name}"))
        for x in archives
    ]


def archive_at(*urls, forms=(CONTENT,)):
    return Archive(urls, tuple(hashlib.sha256(x).hexdigest() for x in forms), "mark")


def assert_installs(archive, root, content=CONTENT):
    ensure_unpacked([archive], root)
    assert (root / "a.zip").read_bytes() == content
    assert {x.name for x in root.iterdir()} - {".lock"} == {"a.zip", "bulk", "mark"}


def failure_of(archive, root):
    with pytest.raises(InputError) as error:
        ensure_unpacked([archive], root)
    return str(error.value)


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
            [dataclasses.replace(archives[which], checksums=("0" * 64,))],
            tmp_path / "data",
        )
    assert {path.name for path in (tmp_path / "data").iterdir()} <= {".lock"}


def test_offline_the_message_names_every_file_and_its_place(tmp_path, unreachable):
    with pytest.raises(InputError) as error:
        ensure_unpacked(unreachable, root := tmp_path / "data")
    for text in (str(root), *(url for x in unreachable for url in x.urls)):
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


def test_offline_nothing_is_waited_for(tmp_path, unreachable, waits):
    message = failure_of(unreachable[0], tmp_path)
    assert all(f"{x}: Connection refused" in message for x in unreachable[0].urls)
    assert not waits


def test_a_connection_lost_midway_is_waited_for(tmp_path, host, refusing, waits):
    gone = Reply(status=302, headers={"Location": refusing})
    url = host.serve(Reply(ends_after=500), gone, gone, Reply())
    assert_installs(archive_at(url), tmp_path)
    assert waits == [2, 4]


@pytest.mark.parametrize("stalls", [False, True])
def test_a_broken_transfer_keeps_its_bytes(tmp_path, host, monkeypatch, stalls):
    monkeypatch.setattr(downloads, "_STALL_SECONDS", 0.5)
    url = host.serve(None, Reply(ends_after=500, stalls=stalls), Reply())
    assert_installs(archive_at(url), tmp_path)
    assert host.starts(url) == [0, 0, 500]


def test_a_download_that_advances_is_never_given_up(tmp_path, host):
    url = host.serve(Reply(ends_after=1000))
    redirect = host.serve(Reply(status=302, headers={"Location": url}))
    assert_installs(archive_at(redirect), tmp_path)
    assert host.starts(url) == list(range(0, len(CONTENT), 1000))


def test_a_range_that_ends_early_is_continued(tmp_path, host):
    url = host.serve(Reply(ends_after=500), Reply(longest_range=10_000))
    assert_installs(archive_at(url), tmp_path)
    assert host.starts(url) == [0, 500, 10_500]


@pytest.mark.parametrize("status", [429, 500, 503])
def test_a_busy_server_is_retried_with_back_off(tmp_path, host, waits, status):
    assert_installs(
        archive_at(host.serve(*[Reply(status=status)] * 6, Reply())), tmp_path
    )
    assert waits == [2, 4, 8, 16, 32]


def test_retry_after_is_heeded_within_reason(tmp_path, host, waits):
    busy = [Reply(status=429, headers={"Retry-After": x}) for x in (7, 9999, "soon")]
    assert_installs(archive_at(host.serve(*busy, Reply())), tmp_path)
    assert waits == [7, 120, 4]


@pytest.mark.parametrize("reply", [Reply(status=403), Reply(status=404), Reply(OTHER)])
def test_a_refusal_or_wrong_file_gives_way_to_a_mirror(tmp_path, host, reply):
    assert_installs(archive_at(url := host.serve(reply), host.serve(Reply())), tmp_path)
    assert host.starts(url) == [0]


def test_the_message_gives_each_address_its_cause(tmp_path, host):
    causes = {
        host.serve(Reply(status=404)): "HTTP 404 Not Found",
        host.serve(Reply(status=503)): "HTTP 503 Service Unavailable",
        host.serve(Reply(OTHER)): "wrong checksum",
        host.serve(
            Reply(ends_after=9, heeds_range=False)
        ): "the connection was dropped",
    }
    message = failure_of(archive_at(*causes), tmp_path)
    assert all(f"{url}: {cause}" in message for url, cause in causes.items())


@pytest.mark.parametrize(
    "end",
    [
        Reply(status=404),
        Reply(b"Log in", 200, {"Content-Type": "text/html"}, False),
        Reply(b"{}", heeds_range=False),
    ],
)
def test_the_next_command_continues_the_furthest_mirror(tmp_path, host, end):
    first = host.serve(Reply(ends_after=100), end, Reply())
    second = host.serve(Reply(ends_after=500), end, Reply())
    failure_of(archive_at(first, second), tmp_path)
    assert_installs(archive_at(first, second), tmp_path)
    assert (host.starts(first), host.starts(second)) == ([0, 100], [0, 500, 500])


@pytest.mark.parametrize("kill", [signal.SIGINT, signal.SIGKILL])
def test_the_next_command_continues_a_killed_one(tmp_path, host, kill):
    archive = archive_at(url := host.serve(Reply(ends_after=500, stalls=True), Reply()))
    script = (
        "import pathlib, signal, sys\n"
        "from hrt_jax.io.archives import Archive, ensure_unpacked\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"ensure_unpacked([{archive!r}], pathlib.Path(sys.argv[1]))"
    )
    with subprocess.Popen([sys.executable, "-c", script, tmp_path]) as process:
        while not any(x.stat().st_size for x in tmp_path.glob(".downloading-*/*")):
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(kill)
    assert_installs(archive, tmp_path)
    assert host.starts(url) == [0, 500]


def test_a_whole_download_is_not_fetched_again(tmp_path, host, monkeypatch):
    archive = archive_at(url := host.serve(Reply()))
    with monkeypatch.context() as patch:
        patch.setattr(hashlib, "file_digest", lambda *_: sys.exit())
        with pytest.raises(SystemExit):
            ensure_unpacked([archive], tmp_path)
    assert_installs(archive, tmp_path)
    assert host.starts(url) == [0, len(CONTENT)]


def test_a_server_that_ignores_range_starts_the_file_anew(tmp_path, host):
    url = host.serve(Reply(ends_after=500), Reply(heeds_range=False))
    assert_installs(archive_at(url), tmp_path)
    assert host.starts(url) == [0, 500]


@pytest.mark.parametrize("new", [OTHER, zip_of(1, 100), zip_of(1, 30_000)], ids=len)
def test_a_repacked_archive_is_never_joined_from_two_versions(tmp_path, host, new):
    url = host.serve(Reply(ends_after=500), Reply(new))
    archive = dataclasses.replace(
        archive_at(url, forms=[b"mark"]), checksum_of_marker=True, members="mark"
    )
    ensure_unpacked([archive], tmp_path)
    assert (tmp_path / "a.zip").read_bytes() == new
    assert host.starts(url) == [0, 500, 0]


def test_a_mirror_never_continues_anothers_bytes(tmp_path, host):
    first = host.serve(Reply(ends_after=500), Reply(status=404))
    second = host.serve(Reply(OTHER))
    assert_installs(archive_at(first, second, forms=[CONTENT, OTHER]), tmp_path, OTHER)
    assert host.starts(second) == [0]


def test_a_file_that_is_labelled_gzip_is_stored_as_it_comes(tmp_path, host):
    url = host.serve(Reply(headers={"Content-Encoding": "gzip"}))
    assert_installs(archive_at(url), tmp_path)


@pytest.mark.parametrize("own", [CONTENT, OTHER], ids=["first", "second"])
def test_a_users_copy_of_either_form_is_accepted(tmp_path, refusing, own):
    (tmp_path / "a.zip").write_bytes(own)
    archive = archive_at(f"{refusing}/a.zip", forms=[CONTENT, OTHER])
    assert_installs(archive, tmp_path, own)


def test_a_users_copy_that_comes_during_the_download_is_kept(tmp_path, host):
    url = host.serve(Reply(before=lambda: (tmp_path / "a.zip").write_bytes(OTHER)))
    assert_installs(archive_at(url, forms=[CONTENT, OTHER]), tmp_path, OTHER)


def test_a_users_link_to_a_missing_file_is_kept(tmp_path, host):
    (tmp_path / "a.zip").symlink_to(tmp_path / "unmounted")
    assert "link to a missing" in failure_of(archive_at(host.serve(Reply())), tmp_path)
    assert (tmp_path / "a.zip").is_symlink()


def test_an_md5_sum_is_checked(tmp_path, refusing):
    (tmp_path / "a.zip").write_bytes(CONTENT)
    archive = Archive(
        (refusing,), nabirds.ARCHIVE.checksums, "mark", behind_form="a.zip"
    )
    assert "wrong checksum" in failure_of(archive, tmp_path)
    md5 = hashlib.md5(CONTENT).hexdigest()
    assert_installs(dataclasses.replace(archive, checksums=(md5,)), tmp_path)
