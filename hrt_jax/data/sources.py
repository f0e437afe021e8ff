"""The data sets that `data.name` can name, and the reading of a config's task."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from ml_collections import ConfigDict

from hrt_jax.data import creatures
from hrt_jax.data.benchmarks import awa2, cub, nabirds, sun
from hrt_jax.data.benchmarks.category_splits import SPLITS
from hrt_jax.data.class_vectors import check_class_vectors, with_class_vectors
from hrt_jax.data.feature_files import read_feature_file
from hrt_jax.data.own_data import read_own_data
from hrt_jax.data.splits import validation_task
from hrt_jax.data.task import Request, Task
from hrt_jax.errors import InputError
from hrt_jax.io.archives import Archive, ensure_unpacked
from hrt_jax.io.storage import cache_dir
from hrt_jax.semantics.attribute_vectors import GLOVE
from hrt_jax.settings import Registry, require_choice

ARRAYS = "arrays"
"""The `data.name` that a run on a task from Python records."""


class Source(NamedTuple):
    read: Callable[[Request], Task]
    archives: Callable[[Request], Sequence[Archive]] = lambda request: ()
    splits: tuple[str, ...] = ()
    """The first is the default."""
    takes_tfds: bool = False
    draws_test_set: bool = False


SOURCES = Registry(
    {
        "custom": Source(read_own_data, takes_tfds=True, draws_test_set=True),
        "cub": Source(
            cub.read_cub, cub.archives, ("proposed", *SPLITS), takes_tfds=True
        ),
        "sun": Source(sun.read_sun, lambda _: sun.ARCHIVES, ("proposed",)),
        "awa2": Source(awa2.read_awa2, lambda _: awa2.ARCHIVES, ("proposed",)),
        "nabirds": Source(nabirds.read_nabirds, lambda _: [nabirds.ARCHIVE], SPLITS),
        "creatures": Source(creatures.plain_creatures, draws_test_set=True),
        "cluttered_creatures": Source(
            creatures.cluttered_creatures, draws_test_set=True
        ),
    }
)


def data_root(data: ConfigDict) -> Path:
    return Path(data.root) if data.root else cache_dir() / "data"


def draws_test_set(data: ConfigDict) -> bool:
    """Whether a seed decides which images are tested on."""
    source = SOURCES.get(data.name)
    return bool(source and source.draws_test_set and not data.features)


def load_task(
    config: ConfigDict,
    task: Task | None = None,
    *,
    fetch_words: bool = False,
    as_in_format_2: bool = False,
    reads_text: bool = False,
) -> Task:
    """Reads the config's task, unless one is given, downloading what is missing.

    With `fetch_words`, GloVe joins those downloads if it will be needed, so that
    offline one message names them all. `as_in_format_2` gives the task on which a run
    folder of format 1 or 2 was trained, apart from the class vectors, which it has.
    `reads_text` is as in `Request`.
    """
    data = config.data
    task = task or _read(config, fetch_words, as_in_format_2, reads_text)
    if not as_in_format_2:
        root = data_root(data)
        task = with_class_vectors(task, config.semantics, root, reads_text=reads_text)
        if task.attributes.unusable:
            raise InputError(task.attributes.unusable)
        check_class_vectors(task.class_names, task.class_vectors, reads_text=reads_text)
    if data.validation_fold:
        return validation_task(task, data.validation_fold, seed=data.seed)
    return task


def request_of(config: ConfigDict) -> Request:
    data = config.data
    table, images, labels = (
        Path(x) if x else None for x in (data.table, data.images, data.labels)
    )
    root = data_root(data)
    if data.name == "custom" and not data.root and not data.features:
        if not (named := images or (labels and labels.parent) or table):
            raise InputError("Name your data's folder: --config.data.root=FOLDER.")
        root = named
    return Request(
        root,
        data.split,
        data.seed if data.test_seed < 0 else data.test_seed,
        data.tfds,
        config.semantics.text_dim,
        table=table,
        images=images,
        labels=labels,
        only_with_images=data.classes == "with_images",
    )


def _read(
    config: ConfigDict, fetch_words: bool, as_in_format_2: bool, reads_text: bool
) -> Task:
    data, semantics = config.data, config.semantics
    request = request_of(config)._replace(
        as_in_format_2=as_in_format_2, reads_text=reads_text
    )
    if data.name == ARRAYS:
        raise InputError("This run is on arrays. From Python, pass its task again.")
    if data.features and data.tfds:
        raise InputError("Set data.features or data.tfds, not both.")
    if data.features:
        return read_feature_file(request._replace(root=Path(data.features)))

    require_choice("data.name", data.name, SOURCES)
    source = SOURCES[data.name]
    if data.tfds and not source.takes_tfds:
        raise InputError(f"data.tfds serves cub and custom, not {data.name}.")
    if source.splits:  # The others have one split, their own.
        request = request._replace(split=data.split or source.splits[0])
        require_choice(f"{data.name}'s data.split", request.split, source.splits)
    archives = list(source.archives(request))
    if (
        fetch_words
        and semantics.attribute_vectors == "glove"
        and archives
        and not data.tfds
    ):
        archives.append(GLOVE)
    ensure_unpacked(archives, request.root)
    if not isinstance(task := source.read(request), Task):
        raise InputError(
            f"The data set {data.name} gave a {type(task).__name__}, not a task. "
            "Return what task_from_images or task_from_arrays gives."
        )
    return task
