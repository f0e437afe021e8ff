"""Where the cache lives, and how files are written so that a kill loses nothing."""

import contextlib
import errno
import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
import numpy.typing as npt
import platformdirs
from flax.traverse_util import flatten_dict, unflatten_dict

from hrt_jax.errors import InputError

_SYSTEM_ERRNOS = (errno.EACCES, errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.EFBIG)


def cache_dir() -> Path:
    """The folder for features, downloads and compiled code."""
    folder = os.environ.get("HRT_JAX_CACHE") or platformdirs.user_cache_dir("hrt_jax")
    return Path(folder).expanduser().absolute()


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def sha256_of_arrays(*arrays: npt.ArrayLike) -> str:
    content = b"/".join(np.asarray(array).tobytes() for array in arrays)
    return hashlib.sha256(content).hexdigest()


def equal_but_for_rounding(stored: np.ndarray, found: np.ndarray) -> bool:
    """Compares arrays, allowing the rounding errors that differ between machines."""
    if stored.shape != found.shape or stored.dtype.kind != "f":
        return np.array_equal(stored, found)
    # A column of large numbers must not hide a change in one of small numbers.
    sizes = np.abs(stored).max(axis=0, initial=0)
    slack = np.minimum(1e-5 * sizes.max(initial=0), 1e-3 * sizes + 1e-6)
    return bool((np.abs(stored - found) <= slack).all())


def unfinished_path(path: Path) -> Path:
    """The hidden temporary file that `atomic_write` renames to `path`."""
    return path.with_name(f".{path.name}.hrt_jax-part")


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[IO[bytes]]:
    """Opens a temporary file, and renames it to `path` if writing succeeds."""
    unfinished = unfinished_path(path)
    try:
        with writing(path), unfinished.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    finally:
        with contextlib.suppress(OSError):
            unfinished.unlink()


@contextlib.contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Makes a temporary folder, which takes the place of a missing or empty `path`."""
    path = path.resolve()
    unfinished = unfinished_path(path.with_name(f"{path.name}.{os.getpid()}"))
    try:
        yield make_folder(unfinished)
        with writing(path):
            unfinished.replace(path)
    finally:
        shutil.rmtree(unfinished, ignore_errors=True)


@contextlib.contextmanager
def writing(path: Path, kinds: Any = OSError) -> Iterator[None]:
    """Turns a full or read-only disk into a message that names `path`."""
    try:
        yield
    except kinds as error:
        # Orbax has it only in the middle of a long text.
        named = (x for x in map(os.strerror, _SYSTEM_ERRNOS) if x in str(error))
        cause = getattr(error, "strerror", None) or next(named, _first_line(error))
        in_cache = path.absolute().is_relative_to(cache_dir())
        raise InputError(
            f"Could not write {path} ({cause}). What is stored is kept: mend that, and "
            f"run the command again.{' HRT_JAX_CACHE moves the cache.' * in_cache}"
        ) from error


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0][:200] or type(error).__name__


def make_folder(path: Path) -> Path:
    with writing(path):
        path.mkdir(parents=True, exist_ok=True)
    return path


def write_json(path: Path, content: Any) -> None:
    with atomic_write(path) as file:
        file.write(json.dumps(content, indent=1, allow_nan=False).encode() + b"\n")


@contextlib.contextmanager
def reading(path: Path, fix: str) -> Iterator[None]:
    """Turns a parser's failure on `path` into a message that ends with `fix`."""
    if not path.exists():
        raise InputError(f"{path} is missing. {fix}")
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Each parser has its own kinds, mostly undocumented.
        if getattr(error, "errno", None) in _SYSTEM_ERRNOS:
            raise
        raise InputError(f"{path} is damaged ({_first_line(error)}). {fix}") from error


def check_format(path: Path, found: int, supported: int) -> None:
    if found > supported:
        raise InputError(
            f"{path} has format {found}, and this release reads up to {supported}. "
            "Upgrade hrt_jax."
        )


def write_tree(path: Path, tree: Mapping[str, Any]) -> None:
    """Stores nested dicts of arrays."""
    with atomic_write(path) as file:
        np.savez(file, **flatten_dict(tree, sep="/"))


def read_tree(path: Path, fix: str) -> dict[str, Any]:
    with reading(path, fix), np.load(path) as arrays:
        return unflatten_dict(dict(arrays), sep="/")
