"""NABirds as 404 species, with the SCS or SCE split. It has no attributes."""

import dataclasses

import numpy as np

from hrt_jax.data.benchmarks.category_splits import (
    NABIRDS_NODES,
    NABIRDS_UNSEEN,
    category_task,
)
from hrt_jax.data.benchmarks.listings import read_pairs, require_images
from hrt_jax.data.part_annotations import NABIRDS_PARTS, PartAnnotations
from hrt_jax.data.task import Request, Task
from hrt_jax.io.archives import Archive
from hrt_jax.io.storage import reading
from hrt_jax.semantics.attributes import Attributes

ARCHIVE = Archive(
    urls=("https://dl.allaboutbirds.org/nabirds",),
    checksums=("df21a9e4db349a14e2b08adfd45873bd",),
    marker="nabirds/images.txt",
    behind_form="nabirds.tar.gz",
)
_FIX = "Unpack nabirds.tar.gz again."


def read_nabirds(request: Request) -> Task:
    folder = request.root / "nabirds"
    files, leaves, parents, names = (
        read_pairs(folder / f"{name}.txt", _FIX)
        for name in ("images", "image_class_labels", "hierarchy", "classes")
    )
    label_of = {str(node): label for label, node in enumerate(NABIRDS_NODES)}
    with reading(folder, _FIX):
        # A leaf is a sex, an age or a morph, and its parent the species.
        labels = np.array([label_of[parents[leaves[image]]] for image in files])
        class_names = [names[node] for node in label_of]
    images = [folder / "images" / name for name in files.values()]
    require_images(images, "NABirds'", _FIX)
    task = category_task(
        images,
        labels,
        class_names,
        np.empty((len(class_names), 0)),
        Attributes(()),
        unseen_numbers=NABIRDS_UNSEEN[request.split],
    )
    return dataclasses.replace(task, parts=PartAnnotations(folder, NABIRDS_PARTS))
