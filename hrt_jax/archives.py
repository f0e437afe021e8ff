"""Downloads, checks and unpacks the archives that a data folder lacks."""

import dataclasses
import re
import shutil
import tarfile
import zipfile
from collections.abc import Sequence
from pathlib import Path

import pooch
import requests

from hrt_jax.errors import InputError
from hrt_jax.locks import locked
from hrt_jax.progress import note
from hrt_jax.storage import reading, sha256, writing


@dataclasses.dataclass(frozen=True)
class Archive:
    url: str
    sha256: str | None
    """None where no checksum is published."""
    marker: str
    """The file that is moved into place last, and so shows that the rest is there."""
    checksum_of_marker: bool = False
    """For an archive that its host repacks: `sha256` is that of the marker."""
    members: str = ".*"
    """A pattern for the members to unpack."""
    behind_form: str = ""
    """The file's name, if `url` is a form that the user must fill in."""

    @property
    def name(self) -> str:
        return self.behind_form or self.url.rpartition("/")[2]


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
            except requests.RequestException as error:
                wanted = [x.url for x in lacking() if not (root / x.name).exists()]
                raise InputError(
                    f"Could not download {archive.name} ({type(error).__name__}). Put "
                    f"these files in {root}, as they are, and run the command again:"
                    + "".join(f"\n  {url}" for url in wanted)
                    + "\nIf you have them elsewhere, name that folder as "
                    "--config.data.root."
                ) from error


def _install(archive: Archive, root: Path) -> None:
    path, staging = root / archive.name, root / f".unpacking-{archive.name}"
    if archive.behind_form and not path.exists():
        raise InputError(
            f"{archive.name} is given out through a form, at {archive.url}. Put it in "
            f"{root}, or name the folder that it unpacks in as --config.data.root."
        )
    shutil.rmtree(staging, ignore_errors=True)
    try:
        # A download takes its name only once its checksum has passed.
        source = path if path.exists() else _download(archive, staging)
        downloaded = source != path
        if not archive.checksum_of_marker:
            _verify(source, archive, root, downloaded)
            source = source.rename(path)
        note(f"Unpacking {archive.name}")
        with reading(source, f"Fetch it again from {archive.url}"):
            _unpack(source, archive.members, staging / "files")
        marker = staging / "files" / archive.marker
        if not marker.exists():
            raise InputError(f"{source} lacks {archive.marker}. Fetch {archive.url}")
        # A user's own copy may be of an earlier release, which the readers accept.
        if archive.checksum_of_marker and downloaded:
            _verify(marker, archive, root, downloaded)
        source.rename(path)
        files = [x for x in (staging / "files").rglob("*") if x.is_file()]
        for file in sorted(files, key=lambda file: file == marker):
            target = root / file.relative_to(staging / "files")
            if not target.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                file.rename(target)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _download(archive: Archive, folder: Path) -> Path:
    note(f"Downloading {archive.url}")
    folder.mkdir()
    path = folder / archive.name
    download = pooch.HTTPDownloader(progressbar=True, timeout=30, chunk_size=1 << 20)
    download(archive.url, str(path), None)
    return path


def _verify(path: Path, archive: Archive, root: Path, downloaded: bool) -> None:
    if archive.sha256 is None or sha256(path) == archive.sha256:
        return
    if downloaded:
        cause, fix = f"The download of {archive.url}", "Run the command again"
    else:
        cause, fix = str(path), "Delete it to download it again"
    raise InputError(
        f"{cause} has the wrong checksum: it is damaged, or another version. {fix}, or "
        f"unpack a copy that you trust in {root}."
    )


def _unpack(path: Path, members: str, folder: Path) -> None:
    wanted = re.compile(members).fullmatch
    if path.suffix == ".zip":
        with zipfile.ZipFile(path) as zipped:
            zipped.extractall(folder, [x for x in zipped.namelist() if wanted(x)])
    else:
        with tarfile.open(path) as tar:
            tar.extractall(folder, (x for x in tar if wanted(x.name)), filter="data")
