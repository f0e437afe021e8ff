"""Reads what a user adds to a run: rows of a class table, and photos of classes."""

import collections
import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from hrt_jax.backbones.images import describe_fault, load_upright
from hrt_jax.backbones.pictures import Picture, is_in_memory
from hrt_jax.data.class_folders import class_folders
from hrt_jax.data.image_folders import Images, named_images
from hrt_jax.errors import Faults, InputError, listing
from hrt_jax.features.image_files import ImageFile, identify, require_readable
from hrt_jax.inference.new_classes import NewClasses, read_classes
from hrt_jax.inference.trained_run import TrainedRun
from hrt_jax.io.progress import note
from hrt_jax.semantics.names import matches_of, name_key, with_guesses
from hrt_jax.semantics.tables.table import MAX_CLASSES, table_of_names

Labelled = str | Path | Mapping[str, Images]
"""A folder with a subfolder for each class, or each class's images by its name."""


class Rows(NamedTuple):
    classes: NewClasses
    labels: Int[np.ndarray, " row"]


class NewPhotos(NamedTuple):
    files: list[ImageFile]
    labels: Int[np.ndarray, " photo"]
    earlier: Int[np.ndarray, " photo"]
    """The other class under which the run had learned each, or -1."""
    summaries: Float[np.ndarray, "photo _"]


def listed_photos(images: Labelled | None) -> dict[str, list[Picture]]:
    if images is None:
        return {}
    if isinstance(images, Mapping):
        return {str(name): named_images(own) for name, own in images.items()}
    listed = class_folders(Path(images).expanduser())
    return {name: [x.path for x in own] for name, own in listed.items()}


def read_rows(
    run: TrainedRun, classes: str | Path | None, folders: Sequence[str]
) -> tuple[list[str], list[Rows], dict[str, int]]:
    """All classes' names, the rows to write, and the label of each folder of photos."""
    names, rows = run.class_names, []

    def labels_of(wanted: Sequence[str]) -> dict[str, int]:
        found = matches_of(wanted, names)
        new = [name for name in wanted if name not in found]
        if new and (guessed := with_guesses(new, names, found)) != listing(new):
            note(f"These are taken as new classes: {guessed}")
        for name in new:
            found[name] = len(names)
            names.append(name)
        return found

    if classes is not None:
        found = read_classes(run.config, run.semantics, classes)
        labels = labels_of(found.table.names)
        rows.append(Rows(found, np.array([labels[x] for x in found.table.names])))
    described = len(names)
    labels = labels_of(folders)
    if rows:
        _require_photos_if_seen(run, rows[0], list(labels.values()))
    if bare := names[described:]:
        if not run.blend:
            raise InputError(
                f"This model knows a class by its row, and these have none: "
                f"{listing(bare)}. Give their rows as --classes."
            )
        vectors = np.zeros((len(bare), len(run.attribute_names)), np.float32)
        table = table_of_names(Path("--images"), bare)
        found = NewClasses(table, vectors, np.zeros(len(bare), bool))
        rows.append(Rows(found, np.arange(described, len(names))))
    spellings = collections.Counter(map(name_key, bare))
    if twins := [name for name in bare if spellings[name_key(name)] > 1]:
        raise InputError(f"These name the same class: {listing(twins)}. Keep one.")
    if len(names) > MAX_CLASSES:
        raise InputError(
            f"That makes {len(names):,} classes. The limit is {MAX_CLASSES:,}."
        )
    return names, rows, labels


def _require_photos_if_seen(run: TrainedRun, rows: Rows, shown: list[int]) -> None:
    seen = {*shown, *np.flatnonzero(~run.semantics["is_unseen"]).tolist()}
    table = rows.classes.table
    for row, label in enumerate(rows.labels.tolist()):
        if table.is_unseen[row] is False and label not in seen:
            raise table.fault(
                row,
                f"split is seen, but there is no photo of {table.names[row]}. Give "
                "some as --images, or write unseen.",
            )


def embed_photos(
    run: TrainedRun, listed: Mapping[str, list[Picture]], label_of: Mapping[str, int]
) -> NewPhotos:
    """Each photo once, and without those that the run has under the same class."""
    pictures = [picture for own in listed.values() for picture in own]
    names = [name for name, own in listed.items() for _ in own]
    labels = np.array([label_of[name] for name in names], int)
    files = _identified(pictures, names)
    first: dict[str, int] = {}
    with Faults.raised_unless(None) as faults:
        for index, file in enumerate(files):
            if labels[other := first.setdefault(file.sha256, index)] != labels[index]:
                faults.append(
                    f"One photo is under both {names[other]} and {names[index]}: "
                    f"{file.path or 'it is in memory'}. Keep it under one."
                )
    earlier = run.photos.labels_of(files) if run.photos else np.full(len(files), -1)
    kept = [index for index in first.values() if earlier[index] != labels[index]]
    if repeats := len(files) - len(kept):
        note(f"Skipping {repeats:,} photos that are repeats, or that the run has")
    summaries = _summaries(run, [pictures[index] for index in kept])
    return NewPhotos([files[x] for x in kept], labels[kept], earlier[kept], summaries)


def _summaries(run: TrainedRun, pictures: Sequence[Picture]) -> np.ndarray:
    """The features of files are stored, so that an interrupted command continues."""
    paths = [picture for picture in pictures if not is_in_memory(picture)]
    stored = iter(run.stored_grids(paths) if paths else ())
    in_memory = list(filter(is_in_memory, pictures))
    streamed: Any = run.stream_grids(in_memory) if in_memory else None
    grids = (next(streamed if is_in_memory(x) else stored) for x in pictures)
    found = [grid.summary for grid in grids]
    return np.array(found or np.empty((0, 0)), np.float32)


def _identified(pictures: Sequence[Picture], names: Sequence[str]) -> list[ImageFile]:
    """An image in memory has no path, and is told by its pixels."""
    on_disk = identify([x for x in pictures if not is_in_memory(x)])
    require_readable([file for file in on_disk if not file.key])
    files = iter(on_disk)

    def by_pixels(picture: Picture, name: str) -> ImageFile:
        try:
            pixels = load_upright(picture, 0).tobytes()
        except (OSError, ValueError) as error:
            fault = describe_fault(picture, error)
            raise InputError(f"An image of {name} cannot be read: {fault}.") from error
        return ImageFile("", hashlib.sha256(pixels).hexdigest())

    return [
        by_pixels(picture, name) if is_in_memory(picture) else next(files)
        for picture, name in zip(pictures, names, strict=True)
    ]
