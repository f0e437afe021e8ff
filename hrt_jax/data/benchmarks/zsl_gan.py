"""The part features and TF-IDF matrices that ZSL_GAN's authors publish."""

import dataclasses
import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from hrt_jax.data.benchmarks.category_splits import SPLITS, category_task
from hrt_jax.data.task import FeatureArrays, Request, Task
from hrt_jax.errors import InputError, listing
from hrt_jax.io.storage import reading
from hrt_jax.semantics.attributes import Attributes
from hrt_jax.semantics.descriptions import fit_projection, refit_projection
from hrt_jax.semantics.tables.transform import Transform
from hrt_jax.settings import require_choice

PART_DIM = 512
_FIX = "Fetch ZSL_GAN's files again."


def read_zsl_gan(request: Request, fix: str) -> Task:
    split = request.split or SPLITS[0]
    require_choice("data.split", split, SPLITS)
    level = {"scs": "easy", "sce": "hard"}[split]

    def find(*patterns: str) -> Path:
        for pattern in patterns:
            if paths := sorted(request.root.glob(pattern)):
                return paths[0]
        raise InputError(f"{request.root} has no {' or '.join(patterns)}. {fix}")

    def find_level(stem: str, suffix: str) -> Path:
        unmarked = [f"{stem}{suffix}"] if level == "easy" else []
        return find(*unmarked, f"{stem}_{level}{suffix}")

    with reading(path := find(f"train_test_split*_{level}.mat"), _FIX):
        content = scipy.io.loadmat(path)
        numbers = {
            x: content[f"{x}_cid"].ravel().astype(int) for x in ("train", "test")
        }
    regions, labels = [], []
    for part, class_numbers in numbers.items():
        with reading(path := find_level(f"pfc_feat_{part}", ".mat"), _FIX):
            rows = np.ascontiguousarray(scipy.io.loadmat(path)["pfc_feat"], np.float32)
            regions.append(rows.reshape(len(rows), -1, PART_DIM))
        with reading(path := find_level(f"labels_{part}", ".pkl"), _FIX):
            with path.open("rb") as file:
                positions = np.ravel(_ArrayUnpickler(file, encoding="latin1").load())
            if len(positions) != len(rows):
                raise ValueError(f"{len(positions):,} labels for {len(rows):,} images")
            labels.append(class_numbers[positions.astype(int)] - 1)

    count = sum(map(len, numbers.values()))
    task = category_task(
        range(sum(map(len, labels))),
        np.concatenate(labels),
        [f"class {number}" for number in range(1, count + 1)],
        np.empty((count, 0)),
        Attributes(()),
        unseen_numbers=numbers["test"],
    )
    task = dataclasses.replace(
        task, features=FeatureArrays(np.concatenate(regions), are_parts=True)
    )
    return with_tfidf_matrix(task, find("*TFIDF*.mat"), request.text_dim)


def with_tfidf_matrix(task: Task, path: Path, text_dim: int) -> Task:
    """Describes the classes by the principal components of their rows in `path`."""
    with reading(path, "It must hold PredicateMatrix, a row for each class."):
        rows = scipy.sparse.csr_array(scipy.io.loadmat(path)["PredicateMatrix"])
        rows = rows.toarray().astype(np.float64)
        if len(rows) != len(task.class_names):
            raise ValueError(f"{len(rows)} rows for {len(task.class_names)} classes")
        if not (projection := fit_projection(rows[~task.is_unseen], text_dim)):
            raise ValueError("its rows are all the same")
    dim, row_of = (
        len(projection.components),
        dict(zip(task.class_names, rows, strict=True)),
    )

    def refit(
        names: Sequence[str], is_seen: np.ndarray
    ) -> tuple[np.ndarray, Transform]:
        own = np.array([row_of[name] for name in names])
        narrower = refit_projection(own[is_seen], dim)
        return narrower.apply(own).astype(np.float32), Transform(projection=narrower)

    attributes = Attributes.numbered(dim, "text component")
    empty = listing(name for name, row in row_of.items() if not row.any())
    return dataclasses.replace(
        task,
        class_vectors=projection.apply(rows).astype(np.float32),
        attributes=attributes._replace(
            transform=Transform(projection=projection),
            refit=refit,
            unusable=empty and f"{path} has only zeros for {empty}. Fill their rows.",
        ),
    )


class _ArrayUnpickler(pickle.Unpickler):
    """Builds NumPy arrays of numbers, and runs nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        # Stand-ins, as NumPy's own would also make arrays of raw pointers.
        allowed = {
            "_codecs.encode": lambda text, _: text.encode("latin1"),
            "numpy.dtype": _number_type,
            "numpy.ndarray": None,  # Only ever an argument of the next.
            "numpy.core.multiarray._reconstruct": lambda *_: np.empty(0),
            "numpy.core.multiarray.scalar": _number,
            "numpy.core.numeric._frombuffer": lambda *x: np.frombuffer(*x[:2]),
        }
        if (key := f"{module.replace('._core', '.core')}.{name}") not in allowed:
            raise pickle.UnpicklingError(f"it would run {key}")
        return allowed[key]


def _number_type(code: str, *_: bool) -> np.dtype:
    if (dtype := np.dtype(code, copy=True)).kind not in "iuf":
        raise pickle.UnpicklingError(f"it holds {dtype}, not numbers")
    return dtype


def _number(dtype: np.dtype, content: str | bytes) -> Any:
    # Python 2's bytes arrive as text.
    raw = content.encode("latin1") if isinstance(content, str) else content
    return np.frombuffer(raw, dtype)[0]
