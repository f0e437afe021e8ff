"""Keeps two commands from writing to one folder. A lock ends with its process."""

import contextlib
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import filelock

from hrt_jax.compute.processes import is_first
from hrt_jax.errors import InputError
from hrt_jax.io.progress import note
from hrt_jax.io.storage import make_folder, unfinished_path, writing

_LOCK = ".lock"


def _try_lock(folder: Path) -> filelock.AcquireReturnProxy | None:
    with writing(make_folder(folder)), contextlib.suppress(filelock.Timeout):
        return filelock.FileLock(folder / _LOCK).acquire(blocking=False)
    return None


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Lets one command at a time write to `folder`."""
    if not (held := _try_lock(folder)):
        note(f"Waiting for another command that writes to {folder}")
    with held or filelock.FileLock(folder / _LOCK):
        yield


def make_once(folder: Path, last_file: Path, make: Callable[[], object]) -> None:
    """Calls `make` under the lock, unless `last_file` exists, which needs no lock."""
    if not last_file.exists():
        with locked(folder), writing(folder):
            if not last_file.exists():
                make()


@contextlib.contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Locks a `--workdir`, or raises if it is in use. Process 0 holds the lock."""
    if not (held := _try_lock(folder) if is_first() else contextlib.nullcontext()):
        raise InputError(
            f"Another command is training in {folder}. Wait for it, or name another "
            "--workdir."
        )
    with held:
        yield


def holds_more_than(folder: Path, first_file: Path, also_ours: str = "") -> bool:
    """Whether `folder` holds anything but the lock and `first_file`, whole or partial.

    Names that match the pattern `also_ours` are ignored too.
    """
    ours = {_LOCK, first_file.name, unfinished_path(first_file).name}
    names = (x.name for x in folder.iterdir()) if folder.exists() else ()
    return any(x not in ours and not re.fullmatch(also_ours, x) for x in names)
