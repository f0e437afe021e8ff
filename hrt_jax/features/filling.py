"""Computes and stores missing features, split between a job's processes."""

import contextlib
import itertools
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax

from hrt_jax.compute import processes
from hrt_jax.errors import InputError
from hrt_jax.features.image_files import ImageFile
from hrt_jax.features.inputs import Features, Row
from hrt_jax.features.store import FeatureStore
from hrt_jax.io.locks import locked
from hrt_jax.io.progress import progress_bar
from hrt_jax.io.storage import make_folder


def stored_features(
    images: Sequence[ImageFile],
    produce: Callable[[Sequence[ImageFile]], Iterable[Row]],
    *,
    folder: Path,
    name: str,
    recipe: dict[str, Any],
    check: Callable[[Sequence[ImageFile]], None] = lambda missing: None,
    unit: str = "image",
) -> Features:
    """Returns the features of `images`. `produce` computes those not yet stored."""

    def open_store(path: Path = folder) -> FeatureStore:
        return FeatureStore(make_folder(path), name, recipe)

    @processes.on_first
    def gather() -> None:
        (store := open_store()).recover()
        for path in sorted(folder.glob("share-[0-9]*")):
            (share := open_store(path)).recover()
            store.adopt(share)

    # Finished features are read without the lock, so a read-only folder serves too.
    store = open_store()
    if all(processes.from_all(all(image in store for image in images))):
        return store.select(images)
    with locked(folder) if processes.is_first() else contextlib.nullcontext():
        gather()
        store = open_store()
        missing = [image for image in images if image not in store]
        check(processes.own_share(missing))
        missing = list({image.key: image for image in missing}.values())
        if own := processes.own_share(missing):
            if jax.process_count() > 1:
                store = open_store(folder / f"share-{jax.process_index()}")
            rows = _check_disk_space(iter(produce(own)), len(missing), folder)
            title = f"{Path(name).name}, {recipe['view']} view"
            with progress_bar(title, rows, total=len(own), unit=unit) as bar:
                store.add(own, bar)
        gather()
        return open_store().select(images)


def _check_disk_space(rows: Iterator[Row], count: int, folder: Path) -> Iterator[Row]:
    """Passes `rows` on, or raises if `count` like the first would not fit on disk."""
    free, first = shutil.disk_usage(folder).free, next(rows)
    if (needed := count * (first.regions.nbytes + first.summary.nbytes)) > free:
        raise InputError(
            f"The features need {needed / 1e6:,.1f} MB more in {folder}, where "
            f"{free / 1e6:,.1f} MB are free. Make room, or name a folder on another "
            "disk as --config.features.dir or HRT_JAX_CACHE."
        )
    return itertools.chain([first], rows)
