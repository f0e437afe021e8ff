"""Caltech-UCSD Birds-200-2011 with the proposed split."""

import re
from pathlib import Path

from hrt_jax.data.archives import Archive
from hrt_jax.data.task import Task
from hrt_jax.data.xlsa17 import read_proposed_split
from hrt_jax.errors import InputError
from hrt_jax.storage import reading

ARCHIVES = (
    Archive(
        url="https://data.caltech.edu/records/65de6-vp158/files/CUB_200_2011.tgz",
        sha256="0c685df5597a8b24909f6a7c9db6d11e008733779a671760afef78feb49bf081",
        marker="CUB_200_2011/images.txt",
    ),
    Archive(
        url="http://datasets.d2.mpi-inf.mpg.de/xian/xlsa17.zip",
        sha256="d7f5b4c2cb7853acdce43a9e87607ceed30bdf18c60344be3a266de29b6751e3",
        marker="xlsa17/data/CUB/att_splits.mat",
        checksum_of_marker=True,
        members=r".*(\.txt|att_splits\.mat)",
    ),
)
_FIX = "Unpack CUB_200_2011.tgz again."
# DAZLE's changes, for words that word vectors lack.
_PLAINER_WORDS = {"spatulate": "broad", "upperparts": "upper parts", "grey": "gray"}


def read_cub(root: Path, *, seed: int = 0) -> Task:
    del seed  # The split is fixed.
    folder = root / "CUB_200_2011"
    # The archive has it beside the folder; its README and some mirrors, inside.
    places = [x / "attributes.txt" for x in (root, folder / "attributes", folder)]
    attributes = _read_names(next((x for x in places if x.exists()), places[0]))
    task = read_proposed_split(
        root / "xlsa17/data/CUB",
        folder / "images",
        _read_names(folder / "images.txt"),
        class_of=lambda name: name.partition("/")[0],
        attribute_names=attributes,
        attribute_phrases=[attribute_phrase(name) for name in attributes],
    )
    if missing := [path for path in task.images if not path.is_file()]:
        raise InputError(
            f"{len(missing):,} of CUB's {len(task.images):,} images are missing, first "
            f"of all {missing[0]}. {_FIX}"
        )
    return task


def attribute_phrase(name: str) -> str:
    """`has_bill_shape::curved_(up_or_down)` becomes `bill shape curved`."""
    words = re.findall(r"[a-z]+", name.partition("(")[0].removeprefix("has_"))
    return " ".join(_PLAINER_WORDS.get(word, word) for word in words)


def _read_names(path: Path) -> list[str]:
    """The second column of a file of `number name` lines."""
    with reading(path, _FIX):
        rows = [line.split() for line in path.read_text("utf-8-sig").splitlines()]
        return [name for _, name in filter(None, rows)]
