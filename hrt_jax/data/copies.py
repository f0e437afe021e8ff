"""Finds the files that show the same photo: exact, resized or saved again."""

import collections
import contextlib
import hashlib
from collections.abc import Hashable, Sequence
from pathlib import Path

import numpy as np
import scipy
from jaxtyping import Int, UInt8

from hrt_jax.backbones.images import THUMBNAIL_SIDE, load_thumbnails
from hrt_jax.errors import InputError
from hrt_jax.io.locks import locked
from hrt_jax.io.storage import cache_dir, read_tree, sha256, write_tree
from hrt_jax.io.threads import map_files

Thumbnails = UInt8[np.ndarray, "view side side 3"]

# A copy's thumbnail differs from the photo's by at most these shares of its contrast,
# on average and in any one pixel, and by a little rounding.
_MEAN_ERROR, _PEAK_ERROR, _ROUNDING = 0.12, 0.6, 1.0
_FLAT = 2.0  # With less contrast, in levels of 255, a thumbnail identifies nothing.
_NEIGHBOURS = 16
_SEARCH_RADIUS = 20.0  # Around the means of a thumbnail's 16 blocks.
_CHUNK = 512
_SAMPLE = 4096  # Bytes from the middle of a file.


def file_digests(images: Sequence[Path]) -> list[str]:
    """Each file's SHA-256, or its path if it is empty or unreadable."""

    def digest(path: Path) -> str:
        with contextlib.suppress(OSError):
            if path.is_file() and path.stat().st_size:
                return sha256(path)
        return ascii(str(path))

    return list(map_files(digest, images, "Reading images"))


def identical_files(images: Sequence[Path]) -> Int[np.ndarray, " image"]:
    """An id per image, shared by identical files. Few files need to be read whole."""

    def sample_of(path: Path) -> tuple[int, bytes] | Path:
        with contextlib.suppress(OSError):
            if path.is_file() and (size := path.stat().st_size):
                with path.open("rb") as file:
                    file.seek(max(size // 2 - _SAMPLE, 0))
                    return size, hashlib.sha256(file.read(_SAMPLE)).digest()
        return path

    keys: list[Hashable] = list(map(sample_of, images))
    counts = collections.Counter(keys)
    alike = [index for index, key in enumerate(keys) if counts[key] > 1]
    for index, digest in zip(
        alike, file_digests([images[x] for x in alike]), strict=True
    ):
        keys[index] = digest
    first: dict[Hashable, int] = {}
    return np.array([first.setdefault(key, len(first)) for key in keys])


def photo_numbers(
    images: Sequence[Path], labels: Int[np.ndarray, " image"], source: str
) -> Int[np.ndarray, " image"]:
    """An id per image, shared by copies of a photo. `source` is the cache's key."""
    digests = file_digests(images)
    first = {digest: index for index, digest in reversed([*enumerate(digests)])}
    owners, thumbnails = _thumbnails({x: images[y] for x, y in first.items()}, source)
    positions = np.array([first[digest] for digest in owners], int)
    pairs = _near_duplicates(thumbnails, np.bincount(labels)[labels[positions]])
    exact = np.array([*enumerate(first[digest] for digest in digests)])
    return joined(np.concatenate([exact, positions[pairs]]), len(images))


def joined(pairs: Int[np.ndarray, "pair 2"], count: int) -> Int[np.ndarray, " image"]:
    """Each image's connected component, in the graph whose edges are `pairs`."""
    graph = scipy.sparse.coo_array((np.ones(len(pairs)), pairs.T), (count, count))
    return scipy.sparse.csgraph.connected_components(graph, directed=False)[1]


def _thumbnails(files: dict[str, Path], source: str) -> tuple[list[str], Thumbnails]:
    """Returns each thumbnail's file digest, and the thumbnails. They are cached."""
    name = hashlib.sha256(ascii(source).encode()).hexdigest()[:16]
    path = cache_dir() / "thumbnails" / f"{name}.npz"
    owners: list[str] = []
    views = np.empty((0, THUMBNAIL_SIDE, THUMBNAIL_SIDE, 3), np.uint8)
    with contextlib.suppress(InputError):  # Missing or damaged, it only costs time.
        stored = read_tree(path, "")
        is_wanted = [x.decode() in files for x in stored["owners"]]
        owners = stored["owners"][is_wanted].astype(str).tolist()
        views = stored["views"][is_wanted]

    def load(file: Path) -> list[np.ndarray]:
        try:
            return load_thumbnails(file)
        except Exception:  # Extraction names the cause.
            return []

    lacking = sorted(files.keys() - set(owners))
    loaded = list(map_files(load, [files[x] for x in lacking], "Looking for copies"))
    if any(loaded):
        owners += [x for x, own in zip(lacking, loaded, strict=True) for _ in own]
        views = np.concatenate([views, [view for own in loaded for view in own]])
        with contextlib.suppress(InputError), locked(path.parent):
            write_tree(path, {"owners": np.array(owners, "S"), "views": views})
    # Sorted, so that what the cache held cannot decide between equal neighbours.
    order = np.argsort(owners, kind="stable")
    return [owners[index] for index in order], views[order]


def _near_duplicates(
    views: Thumbnails, class_sizes: np.ndarray
) -> Int[np.ndarray, "pair 2"]:
    """Pairs of thumbnails that are nearly equal, and far closer than their neighbours.

    The second test spares sets from a fixed camera, in which all photos are alike.
    """
    if not (count := len(views)):
        return np.empty((0, 2), int)
    side = THUMBNAIL_SIDE // 4
    blocks = views[..., 0].reshape(count, 4, side, 4, side).mean(axis=(2, 4))
    tree = scipy.spatial.KDTree(blocks.reshape(count, -1))
    _, near = tree.query(
        tree.data, _NEIGHBOURS + 1, eps=0.5, distance_upper_bound=_SEARCH_RADIUS
    )
    is_found = near < count
    pairs = np.stack([np.nonzero(is_found)[0], near[is_found]], axis=1)
    errors, is_close = np.full(near.shape, np.inf), np.zeros(near.shape, bool)
    errors[is_found], is_close[is_found] = np.concatenate(
        [
            _compare(*views[x.T])
            for x in np.array_split(pairs, len(pairs) // _CHUNK + 1)
        ],
        axis=1,
    )
    # No class of five or more is taken to be all copies of one photo.
    rank = (class_sizes - 1).clip(4, _NEIGHBOURS)
    usual = np.sort(errors, axis=1)[np.arange(count), rank]
    stands_out = errors[is_found] <= usual[pairs].min(axis=1) / 2
    return pairs[is_close[is_found] & stands_out]


def _compare(first: Thumbnails, second: Thumbnails) -> np.ndarray:
    """Each pair's mean error, and whether it is close enough for a copy."""
    both = np.stack([first, second]).reshape(2, len(first), -1, 3)
    both = np.ascontiguousarray(both.swapaxes(2, 3), np.float32)
    contrast = np.sqrt(both.var(axis=3).sum(axis=2)).min(axis=0)
    gaps = np.abs(both[0] - both[1])
    mean, peak = np.sqrt((gaps**2).mean(axis=(1, 2))), gaps.max(axis=(1, 2))
    is_close = (
        (contrast >= _FLAT)
        & (mean <= _MEAN_ERROR * contrast + _ROUNDING)
        & (peak <= _PEAK_ERROR * contrast + 3 * _ROUNDING)
    )
    return np.array([mean, is_close])
