"""Writes to a path that the user names, and replaces only what we wrote there.

Each such file ends with a line that holds the hash of all before it. Browsers and image
viewers pass over that line, and any edit breaks it, which makes the file the user's.
"""

import hashlib
import os
from pathlib import Path

from hrt_jax.errors import InputError
from hrt_jax.io.storage import atomic_write, make_folder

_START = b"\n<!-- Written by hrt_jax: "


def require_replaceable(path: Path) -> None:
    """Raises unless `path` is free, an empty file, or as `write_output` left it."""
    if os.path.lexists(path) and not (path.is_file() and _is_ours(path)):
        raise InputError(
            f"{path} exists, and is not as hrt_jax wrote it, so it is left alone. Name "
            "another file, or delete that one."
        )


def write_output(path: Path, content: bytes) -> None:
    require_replaceable(path)
    make_folder(path.parent)
    with atomic_write(path.resolve()) as file:
        file.writelines([content, _seal(content)])


def _is_ours(path: Path) -> bool:
    length = path.stat().st_size - SEAL_BYTES
    if length < 0:
        return not path.stat().st_size
    with path.open("rb") as file:
        file.seek(length)
        if not (seal := file.read()).startswith(_START):  # Spares reading a large file.
            return False
        file.seek(0)
        return seal == _seal(file.read(length))


def _seal(content: bytes) -> bytes:
    return _START + hashlib.sha256(content).hexdigest().encode() + b" -->\n"


SEAL_BYTES = len(_seal(b""))
