"""The one record that every data source becomes."""

import dataclasses
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from hrt_jax.data.part_annotations import PartAnnotations
from hrt_jax.semantics.attributes import Attributes


class FeatureArrays(NamedTuple):
    """Features in memory, or mapped into it."""

    regions: Float[np.ndarray, "row region channel"]
    are_parts: bool = False


class FeatureMaps(NamedTuple):
    """HDF5 files whose `feature_map` is (row, channel, height, width)."""

    path: Path
    second_view: Path | None = None


@dataclasses.dataclass(frozen=True)
class Task:
    """Images, classes, and which images train and which test.

    `train` and `test` are positions in `images`. Unseen classes occur only in `test`.
    A copy of a photo on the other side is in neither.
    """

    images: tuple[Any, ...]
    """Paths or, where the source brings `features`, numbers of their rows."""
    labels: Int[np.ndarray, " image"]
    train: Int[np.ndarray, " train_image"]
    test: Int[np.ndarray, " test_image"]
    class_names: tuple[str, ...]
    class_vectors: Float[np.ndarray, "cls attr"]
    is_unseen: Bool[np.ndarray, " cls"]
    attributes: Attributes
    validation_folds: tuple[Int[np.ndarray, " _"], ...] = ()
    """The source's own sets of seen classes that can stand in for the unseen ones."""
    groups: Int[np.ndarray, " image"] | None = None
    """Images of one class and one group stay on one side of every split."""
    photos: Int[np.ndarray, " image"] | None = None
    """Equal for copies of one photo, which never both train and test, in any class."""
    features: FeatureArrays | FeatureMaps | None = None
    parts: PartAnnotations | None = None
    spare: Int[np.ndarray, " spare_image"] | None = None
    """The seen classes' test images that we drew, and the user did not set aside."""

    @property
    def has_attributes(self) -> Bool[np.ndarray, " cls"]:
        return np.array([x not in self.attributes.blank for x in self.class_names])


class Request(NamedTuple):
    """What a source is asked for."""

    root: Path
    split: str
    seed: int
    """Draws the test images, in a source that does not fix them."""
    tfds: str
    text_dim: int
    as_in_format_2: bool = False
    """Splits a user's folder as it was for the run folders of formats 1 and 2."""
    reads_text: bool = False
    """Whether the model reads names and descriptions, and so needs nothing else."""
    table: Path | None = None
    images: Path | None = None
    labels: Path | None = None
    """These three are for a user's data that does not lie as usual in `root`."""
    only_with_images: bool = False
    """Leaves out the table's rows that have no images."""

    @property
    def source(self) -> str:
        """Where the images come from, as a key for the cache."""
        return self.tfds or str(self.images or self.root)
