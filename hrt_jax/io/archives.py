"""Downloads, checks and unpacks the archives that a data folder lacks."""

import dataclasses
import hashlib
import io
import os
import re
import shutil
import tarfile
import urllib.parse
import zipfile
from collections.abc import Sequence
from pathlib import Path

from hrt_jax.errors import InputError
from hrt_jax.io.downloads import DownloadError, download, size_on_disk
from hrt_jax.io.locks import locked
from hrt_jax.io.progress import note
from hrt_jax.io.storage import reading, writing

_HASH_OF_LENGTH = {32: "md5", 64: "sha256"}


@dataclasses.dataclass(frozen=True)
class Archive:
    urls: tuple[str, ...]
    """The official URL, then mirrors."""
    checksums: tuple[str, ...]
    """One for each published form: all SHA-256, or all MD5 if only that is known."""
    marker: str
    """The file that is unpacked last: if it exists, unpacking has finished."""
    checksum_of_marker: bool = False
    """For a zip file that its host repacks: `checksums` are those of the marker."""
    members: str = ".*"
    """A pattern for the members to unpack."""
    behind_form: str = ""
    """The file's name, if its address is a form that the user must fill in."""

    @property
    def name(self) -> str:
        return self.behind_form or self.urls[0].rpartition("/")[2]


def ensure_unpacked(archives: Sequence[Archive], root: Path) -> None:
    """Makes `root` hold each archive's files. Files that exist stay as they are."""

    def lacking() -> list[Archive]:
        return [x for x in archives if not (root / x.marker).exists()]

    if not lacking():
        return
    note(f"{root} (data.root) lacks {', '.join(x.marker for x in lacking())}")
    with locked(root), writing(root):
        for archive in lacking():
            try:
                _install(archive, root)
            except DownloadError as error:
                wanted = [x for x in lacking() if not (root / x.name).exists()]
                raise InputError(
                    f"Could not download {archive.name}:\n{error}\nRun the command "
                    "again to continue from what has been fetched. Or first put these "
                    f"files in {root}, as they are:"
                    + "".join("\n  " + "\n    or ".join(x.urls) for x in wanted)
                    + "\nIf you have them elsewhere, name that folder as "
                    "--config.data.root."
                ) from error


def _install(archive: Archive, root: Path) -> None:
    path, unfinished = root / archive.name, root / f".downloading-{archive.name}"
    # lexists, since a link to a disk that is not mounted is the user's file too.
    fetched = None if os.path.lexists(path) else _download(archive, unfinished)
    if fetched and not os.path.lexists(path):  # The user's copy may have come since.
        fetched.rename(path)
    else:
        _check_users_copy(archive, path)
    _unpack_beside(archive, path)
    shutil.rmtree(unfinished, ignore_errors=True)


def _download(archive: Archive, folder: Path) -> Path:
    """Downloads into `folder` from the first URL that gives the right checksum."""
    if archive.behind_form:
        raise InputError(
            f"{archive.name} is given out through a form, at {archive.urls[0]}. Put it "
            f"in {folder.parent}, or name the folder that it unpacks in as "
            "--config.data.root."
        )
    folder.mkdir(exist_ok=True)
    # A file for each address, since mirrors may pack the same content differently.
    parts = {url: folder / urllib.parse.quote(url, safe="") for url in archive.urls}
    failures = []
    for url in sorted(parts, key=lambda url: -size_on_disk(parts[url])):
        note(f"Downloading {url}")
        try:
            download(url, parts[url], lambda path: _is_intact(archive, path))
            return parts[url]
        except DownloadError as error:
            failures.append(f"  {url}: {error}")
            note(f"Gave up on that address: {error}")
    if not any(folder.iterdir()):
        folder.rmdir()
    raise DownloadError("\n".join(failures))


def _is_intact(archive: Archive, path: Path) -> bool:
    if not archive.checksum_of_marker:
        with path.open("rb") as file:
            return _has_checksum(file, archive.checksums)
    try:
        with reading(path, fix=""), zipfile.ZipFile(path) as zipped:
            marker = io.BytesIO(zipped.read(archive.marker))
            # The members' own CRCs show a file that is joined from two versions.
            return _has_checksum(marker, archive.checksums) and not zipped.testzip()
    except InputError:
        return False


def _has_checksum(
    file: io.BufferedReader | io.BytesIO, checksums: Sequence[str]
) -> bool:
    kind = _HASH_OF_LENGTH[len(checksums[0])]
    digest = hashlib.file_digest(file, lambda: hashlib.new(kind, usedforsecurity=False))
    return digest.hexdigest() in checksums


def _check_users_copy(archive: Archive, path: Path) -> None:
    if not path.exists():
        raise InputError(f"{path} is a link to a missing file. Mend or delete it.")
    # A repacked archive may be of an earlier release, which the readers accept.
    if not archive.checksum_of_marker and not _is_intact(archive, path):
        raise InputError(
            f"{path} has the wrong checksum: it is damaged, or another version. Delete "
            f"it and run the command again, or unpack a copy that you trust in "
            f"{path.parent}."
        )


def _unpack_beside(archive: Archive, path: Path) -> None:
    root, staging = path.parent, path.with_name(f".unpacking-{path.name}")
    shutil.rmtree(staging, ignore_errors=True)
    note(f"Unpacking {archive.name}")
    try:
        with reading(path, f"Fetch it again from {archive.urls[0]}"):
            _unpack(path, archive.members, staging)
        marker = staging / archive.marker
        if not marker.exists():
            raise InputError(f"{path} lacks {archive.marker}. Fetch {archive.urls[0]}")
        files = [x for x in staging.rglob("*") if x.is_file()]
        for file in sorted(files, key=lambda file: file == marker):
            target = root / file.relative_to(staging)
            if not os.path.lexists(target):
                target.parent.mkdir(parents=True, exist_ok=True)
                file.rename(target)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _unpack(path: Path, members: str, folder: Path) -> None:
    wanted = re.compile(members).fullmatch
    if path.suffix == ".zip":
        with zipfile.ZipFile(path) as zipped:
            zipped.extractall(folder, [x for x in zipped.namelist() if wanted(x)])
    else:
        with tarfile.open(path) as tar:
            tar.extractall(folder, (x for x in tar if wanted(x.name)), filter="data")
