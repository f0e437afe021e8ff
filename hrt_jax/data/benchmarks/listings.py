"""The benchmarks' text files, whose lines are an id and a value."""

from collections.abc import Sequence
from pathlib import Path

from hrt_jax.errors import InputError
from hrt_jax.io.storage import reading


def read_pairs(path: Path, fix: str) -> dict[str, str]:
    with reading(path, fix):
        lines = filter(None, map(str.strip, path.read_text("utf-8-sig").splitlines()))
        return dict(line.split(maxsplit=1) for line in lines)


def require_images(images: Sequence[Path], owner: str, fix: str) -> None:
    if missing := [path for path in images if not path.is_file()]:
        raise InputError(
            f"{len(missing):,} of {owner} {len(images):,} images are missing, first of "
            f"all {missing[0]}. {fix}"
        )
