"""The proposed splits of Xian et al., from the `xlsa17` archive."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy
from jaxtyping import Float, Int

from hrt_jax.data.task import Task
from hrt_jax.errors import InputError
from hrt_jax.io.archives import Archive
from hrt_jax.io.storage import reading
from hrt_jax.semantics.attributes import Attributes

FIX = "Unpack xlsa17.zip again."
_CHECKSUMS = {
    "CUB": "d7f5b4c2cb7853acdce43a9e87607ceed30bdf18c60344be3a266de29b6751e3",
    "SUN": "274b7f0761d1e76a63fca11dea1db6f5780fb1be919dfed0a24b3fda12f9616b",
    "AWA2": "8bb1527856c797dcd3bac981b25832bca8e7fe04f3fc2ab2322850a74e848df1",
}
_MISSING = -1  # In AWA2's attributes. HRT's authors read it as 0.


def archive(name: str) -> Archive:
    return Archive(
        urls=("http://datasets.d2.mpi-inf.mpg.de/xian/xlsa17.zip",),
        checksums=(_CHECKSUMS[name],),
        marker=f"xlsa17/data/{name}/att_splits.mat",
        checksum_of_marker=True,
        members=r".*(\.txt|att_splits\.mat)",
    )


class Split(NamedTuple):
    """A proposed split, with positions counted from 0."""

    path: Path
    class_names: tuple[str, ...]
    class_vectors: Float[np.ndarray, "cls attr"]
    train: Int[np.ndarray, " _"]
    test_seen: Int[np.ndarray, " _"]
    test_unseen: Int[np.ndarray, " _"]
    folds: tuple[Int[np.ndarray, " _"], ...] = ()
    has_original: bool = True
    """False if its vectors need not be the data set's attributes."""

    def task(
        self,
        images: Sequence[Any],
        labels: np.ndarray,
        attributes: Attributes | None = None,
    ) -> Task:
        """Builds the task from the split and its images. Raises on a mismatch."""
        count, width = self.class_vectors.shape
        if not attributes or (len(attributes.names) != width and not self.has_original):
            attributes = Attributes.numbered(width)
        fix = "Use the official files of one data set."
        positions = np.concatenate([self.train, self.test_seen, self.test_unseen])
        if len(images) != len(positions) or len(images) != len(labels):
            raise InputError(
                f"{len(images):,} images are listed, but {self.path} splits "
                f"{len(positions):,}. {fix}"
            )
        if not np.array_equal(np.sort(positions), np.arange(len(images))):
            raise InputError(f"{self.path} does not split each image once. {fix}")
        if not 0 <= labels.min() <= labels.max() < count:
            raise InputError(
                f"The labels do not fit {self.path}'s {count} classes. {fix}"
            )
        if len(attributes.names) != width:
            raise InputError(
                f"{len(attributes.names)} attributes are named, but {self.path} has "
                f"{width}. {fix}"
            )
        is_unseen = np.isin(np.arange(count), labels[self.test_unseen])
        if is_unseen[labels[self.train]].any():
            raise InputError(
                f"The images do not line up with {self.path}: unseen classes would be "
                f"trained on. {fix}"
            )
        vectors = np.where(self.class_vectors == _MISSING, 0, self.class_vectors)
        return Task(
            images=tuple(images),
            labels=labels,
            train=np.sort(self.train),
            test=np.union1d(self.test_seen, self.test_unseen),
            class_names=self.class_names,
            class_vectors=vectors.astype(np.float32),
            is_unseen=is_unseen,
            attributes=attributes,
            validation_folds=self.folds,
        )


def split_positions(content: Mapping[str, Any], *, first: int) -> list[np.ndarray]:
    """Train, seen test and unseen test indices. `val_loc` can hold test images."""
    return [
        np.ravel(content[f"{part}_loc"]).astype(np.int64) - first
        for part in ("trainval", "test_seen", "test_unseen")
    ]


def read_split(folder: Path) -> Split:
    with reading(path := folder / "att_splits.mat", FIX):
        content = scipy.io.loadmat(path)
        # FLO's file and the sentence splits have only the normalised vectors.
        vectors = content["original_att" if "original_att" in content else "att"].T
        names = tuple(f"class {number}" for number in range(1, len(vectors) + 1))
        if "allclasses_names" in content:
            names = tuple(str(x[0]) for x in content["allclasses_names"].ravel())
        train, test_seen, test_unseen = split_positions(content, first=1)
    folds = []
    has_names = "allclasses_names" in content
    for fold_path in sorted(folder.glob("valclasses[1-9].txt")) * has_names:
        with reading(fold_path, FIX):
            fold = fold_path.read_text("utf-8-sig").split()
            folds.append(np.array([names.index(name) for name in fold]))
    return Split(
        path,
        names,
        vectors,
        train,
        test_seen,
        test_unseen,
        tuple(folds),
        "original_att" in content,
    )


def read_proposed_split(
    folder: Path,
    images: Mapping[str, Path],
    attributes: Attributes | None,
    *,
    class_of: Callable[[str], str] = lambda name: name.partition("/")[0],
) -> Task:
    """Joins `folder`'s split with images named by their paths in the data set."""
    split = read_split(folder)
    label_of = {name: label for label, name in enumerate(split.class_names)}
    # The split counts images in this order, which is not the data set's own.
    names = sorted(images, key=str.encode)
    if unknown := {class_of(name) for name in names} - label_of.keys():
        raise InputError(
            f"{split.path} has no class {min(unknown)}. Keep the official folder names."
        )
    labels = np.array([label_of[class_of(name)] for name in names])
    return split.task([images[name] for name in names], labels, attributes)
