"""The proposed splits of Xian et al., from the `xlsa17` archive."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import scipy.io

from hrt_jax.data.task import Task
from hrt_jax.errors import InputError
from hrt_jax.storage import reading

_FIX = "Unpack xlsa17.zip again."


def read_proposed_split(
    folder: Path,
    image_root: Path,
    image_names: Sequence[str],
    *,
    class_of: Callable[[str], str],
    attribute_names: Sequence[str],
    attribute_phrases: Sequence[str],
) -> Task:
    """Joins `folder`'s split with images named by their paths below `image_root`."""
    path = folder / "att_splits.mat"
    with reading(path, _FIX):
        content = scipy.io.loadmat(path)
        class_names = tuple(str(cell[0][0]) for cell in content["allclasses_names"])
        class_vectors = content["original_att"].T.astype(np.float32)
        train, test_seen, test_unseen = (
            np.sort(content[f"{part}_loc"].ravel().astype(np.int64)) - 1
            for part in ("trainval", "test_seen", "test_unseen")
        )
    label_of = {name: label for label, name in enumerate(class_names)}

    # The split counts images in this order, which is not the data set's own.
    image_names = sorted(set(image_names), key=str.encode)
    expected = len(train) + len(test_seen) + len(test_unseen)
    if len(image_names) != expected:
        raise InputError(
            f"{len(image_names):,} images are listed for {image_root}, but {path} "
            f"splits {expected:,}. Unpack the official archives again."
        )
    if len(attribute_names) != class_vectors.shape[1]:
        raise InputError(
            f"{len(attribute_names)} attributes are named, but {path} has "
            f"{class_vectors.shape[1]}. Unpack the official archives again."
        )
    if unknown := {class_of(name) for name in image_names} - label_of.keys():
        raise InputError(
            f"{path} has no class {min(unknown)}. Keep the official folder names."
        )
    labels = np.array([label_of[class_of(name)] for name in image_names])
    is_unseen = np.isin(np.arange(len(class_names)), labels[test_unseen])
    if is_unseen[labels[train]].any():
        raise InputError(
            f"The images listed for {image_root} do not line up with {path}: unseen "
            "classes would be trained on. Unpack the official archives again."
        )

    folds = []
    # The file's own val_loc holds test images in one release, and is absent in another.
    for fold_path in sorted(folder.glob("valclasses[1-9].txt")):
        with reading(fold_path, _FIX):
            names = fold_path.read_text("utf-8-sig").split()
            folds.append(np.array([label_of[name] for name in names]))
    return Task(
        images=tuple(image_root / name for name in image_names),
        labels=labels,
        train=train,
        test=np.union1d(test_seen, test_unseen),
        class_names=class_names,
        class_vectors=class_vectors,
        is_unseen=is_unseen,
        attribute_names=tuple(attribute_names),
        attribute_phrases=tuple(attribute_phrases),
        validation_folds=tuple(folds),
    )
