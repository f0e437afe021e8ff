"""Caltech-UCSD Birds-200-2011, with the proposed split, SCS or SCE."""

import dataclasses
import re
from pathlib import Path

import numpy as np

from hrt_jax.data import tfds
from hrt_jax.data.benchmarks import xlsa17
from hrt_jax.data.benchmarks.category_splits import CUB_UNSEEN, category_task
from hrt_jax.data.benchmarks.listings import read_pairs, require_images
from hrt_jax.data.part_annotations import CUB_PARTS, PartAnnotations
from hrt_jax.data.task import Request, Task
from hrt_jax.errors import InputError
from hrt_jax.io.archives import Archive
from hrt_jax.io.storage import reading
from hrt_jax.semantics.attributes import Attributes

IMAGES = Archive(
    urls=(
        "https://data.caltech.edu/records/65de6-vp158/files/CUB_200_2011.tgz",
        "https://s3.amazonaws.com/fast-ai-imageclas/CUB_200_2011.tgz",
    ),
    checksums=("0c685df5597a8b24909f6a7c9db6d11e008733779a671760afef78feb49bf081",),
    marker="CUB_200_2011/images.txt",
)
_FIX = "Unpack CUB_200_2011.tgz again."
# DAZLE's changes, for words that word vectors lack.
_PLAINER_WORDS = {"spatulate": "broad", "upperparts": "upper parts", "grey": "gray"}


def archives(request: Request) -> list[Archive]:
    if request.tfds:  # It has the images, and xlsa17 the attributes' values.
        return [xlsa17.archive("CUB")]
    return [IMAGES] if request.split in CUB_UNSEEN else [IMAGES, xlsa17.archive("CUB")]


def read_cub(request: Request) -> Task:
    folder = request.root / "CUB_200_2011"
    if request.tfds:
        images = {
            "/".join(image.filename.split("/")[-2:]): image.path
            for image in tfds.unpacked_images(request.tfds)
        }
    else:
        names = read_pairs(folder / "images.txt", _FIX).values()
        images = {name: folder / "images" / name for name in names}
    attributes = _read_attributes(request)
    if request.split in CUB_UNSEEN:
        task = _category_task(request, images, attributes)
    else:
        task = xlsa17.read_proposed_split(
            request.root / "xlsa17/data/CUB", images, attributes
        )
    require_images(task.images, "CUB's", _FIX)
    parts = None if request.tfds else PartAnnotations(folder, CUB_PARTS)
    return dataclasses.replace(task, parts=parts)


def attribute_phrase(name: str) -> str:
    """`has_bill_shape::curved_(up_or_down)` becomes `bill shape curved`."""
    words = re.findall(r"[a-z]+", name.partition("(")[0].removeprefix("has_"))
    return " ".join(_PLAINER_WORDS.get(word, word) for word in words)


def _read_attributes(request: Request) -> Attributes | None:
    folder = request.root / "CUB_200_2011"
    # The archive has it beside the folder; its README and some mirrors, inside.
    places = [
        x / "attributes.txt" for x in (request.root, folder / "attributes", folder)
    ]
    path = next((x for x in places if x.exists()), places[0])
    if request.tfds and not path.exists():
        return None
    names = tuple(read_pairs(path, _FIX).values())
    return Attributes(names, tuple(map(attribute_phrase, names)))


def _category_task(
    request: Request, images: dict[str, Path], attributes: Attributes | None
) -> Task:
    if request.tfds:
        split = xlsa17.read_split(request.root / "xlsa17/data/CUB")
        names = sorted(split.class_names)  # They begin with their numbers.
        vectors = split.class_vectors[np.argsort(split.class_names)]
    else:
        folder = request.root / "CUB_200_2011"
        names = list(read_pairs(folder / "classes.txt", _FIX).values())
        path = folder / "attributes/class_attribute_labels_continuous.txt"
        with reading(path, _FIX):
            vectors = np.loadtxt(path, ndmin=2)
    attributes = attributes or Attributes.numbered(vectors.shape[1])
    folders = [name.partition("/")[0] for name in images]
    if vectors.shape != (len(names), len(attributes.names)) or {*folders} != {*names}:
        raise InputError(f"CUB's images, classes and attributes do not match. {_FIX}")
    label_of = {name: label for label, name in enumerate(names)}
    labels = np.array([label_of[name] for name in folders])
    return category_task(
        list(images.values()),
        labels,
        names,
        vectors,
        attributes,
        unseen_numbers=CUB_UNSEEN[request.split],
    )
