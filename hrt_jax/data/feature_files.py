"""Tasks from other projects' feature files, which bring labels and splits along."""

import dataclasses
from pathlib import Path

import numpy as np
import scipy

from hrt_jax.data.benchmarks import xlsa17
from hrt_jax.data.benchmarks.zsl_gan import read_zsl_gan
from hrt_jax.data.task import FeatureArrays, FeatureMaps, Request, Task
from hrt_jax.errors import InputError
from hrt_jax.io.storage import reading
from hrt_jax.semantics.attributes import Attributes

_FIX = (
    "data.features takes DAZLE's or TransZero's HDF5 file, xlsa17's res101.mat, or "
    "ZSL_GAN's folder CUB2011 or NABird."
)


def read_feature_file(request: Request) -> Task:
    path = request.root
    if path.is_dir() and not (path / "res101.mat").exists():
        return read_zsl_gan(request, _FIX)
    if path.name.startswith("pfc_feat"):
        raise InputError(f"Name the folder of {path}, and choose by data.split. {_FIX}")
    if request.split not in ("", "proposed"):
        raise InputError(f"{path} has the proposed split only. Leave data.split out.")
    if path.is_dir() or path.suffix.lower() == ".mat":
        return _read_res101(path / "res101.mat" if path.is_dir() else path)
    return _read_hdf5(path)


def _read_res101(path: Path) -> Task:
    with reading(path, _FIX):
        content = scipy.io.loadmat(path, variable_names=["features", "labels"])
        pooled = np.ascontiguousarray(content["features"].T, np.float32)
        labels = content["labels"].ravel().astype(np.int64) - 1
    task = xlsa17.read_split(path.parent).task(range(len(pooled)), labels)
    return dataclasses.replace(task, features=FeatureArrays(pooled[:, None]))


def _read_hdf5(path: Path) -> Task:
    import h5py

    with reading(path, _FIX), h5py.File(path) as file:
        count, *_ = shape = file["feature_map"].shape
        if len(shape) != 4 or shape[2] != shape[3]:
            raise InputError(
                f"{path}'s feature_map has shape {shape}, but must be (image, channel, "
                "side, side)."
            )
        labels = np.ravel(file["labels"]).astype(np.int64)
        vectors = np.array(file["original_att" if "original_att" in file else "att"])
        words = np.array(file["w2v_att"], np.float32) if "w2v_att" in file else None
        train, test_seen, test_unseen = xlsa17.split_positions(file, first=0)
        num_classes, width = vectors.shape
    names = tuple(f"class {number}" for number in range(1, num_classes + 1))
    split = xlsa17.Split(path, names, vectors, train, test_seen, test_unseen)
    attributes = Attributes.numbered(width)._replace(vectors=words)
    # HRT's authors store their two views so.
    second = path.with_name(f"2{path.name[1:]}")
    has_second = path.name.startswith("1feature_map") and second.exists()
    return dataclasses.replace(
        split.task(range(count), labels, attributes),
        features=FeatureMaps(path, second if has_second else None),
    )
