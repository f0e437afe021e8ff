"""The table of data sets. A new one is a reader and an entry in `SOURCES`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from ml_collections import ConfigDict

from hrt_jax.config import require_choice
from hrt_jax.data import creatures, cub
from hrt_jax.data.archives import Archive, ensure_unpacked
from hrt_jax.data.task import Task, validation_task
from hrt_jax.storage import cache_dir


class Source(NamedTuple):
    read: Callable[..., Task]
    """(root, *, seed) -> task."""
    archives: tuple[Archive, ...] = ()


SOURCES = {
    "cub": Source(cub.read_cub, cub.ARCHIVES),
    "creatures": Source(creatures.draw_creatures),
}


def data_root(data: ConfigDict) -> Path:
    return Path(data.root) if data.root else cache_dir() / "data"


def load_task(data: ConfigDict, *, also_fetch: Sequence[Archive] = ()) -> Task:
    """Reads the task that `config.data` names, downloading what is missing.

    `also_fetch` joins its downloads, so that offline one message names them all.
    """
    require_choice("data.name", data.name, SOURCES)
    source, root = SOURCES[data.name], data_root(data)
    ensure_unpacked([*source.archives, *also_fetch], root)
    task = source.read(root, seed=data.seed)
    if data.validation_fold:
        return validation_task(task, data.validation_fold, seed=data.seed)
    return task
