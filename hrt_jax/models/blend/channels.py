"""The blend's channels: each a way to score an image for a class, from one source.

Every channel is linear in one view of the image, so their weighted sum is one vector
for each class. docs/blend.md explains them.
"""

import dataclasses
import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from hrt_jax.models.blend.sources import ATTENTION, PHOTOS, Described
from hrt_jax.models.blend.views import Photos
from hrt_jax.models.closed_form.fit import SUPPORT_CLASSES
from hrt_jax.models.hrt_plus.attention import lift
from hrt_jax.models.layers import unit

CLASS_NOISE, PHOTO_NOISE = 0.05, 1.2  # Around a source's prediction, and of one photo.
NEIGHBOURS = 3
USUAL_VARIANCE = 0.2
# The weights before any trial. The first is about SigLIP's own scale of logits.
FIRST_TEXT, FURTHER_TEXT, PHOTO_WEIGHT, PROTOTYPE_WEIGHT = 100.0, 20.0, 25.0, 12.0
FEW_CLASSES_BIAS, FEW_PHOTOS_BIAS = 12.0, 3.0
WORDING, BIAS = "wording", "bias"
"""Names of channels. Of those that are fitted together, the bias may be negative."""
FEW = {"few: bias": 4.0, "few: mean": -3.0, "few: oddness": 5.0}
"""Those that correct for few photos, with their weights before any trial."""

Vectors = Float[np.ndarray, "cls _"]


class Query(NamedTuple):
    """Classes to score."""

    described: Described
    """With every source of the model."""
    known_as: Int[np.ndarray, " cls"]
    """Each one's number among the model's own classes, whose photos it has, or -1."""

    def take(self, rows: np.ndarray) -> "Query":
        described = {name: x[rows] for name, x in self.described.items()}
        return Query(described, self.known_as[rows])


class Channel(NamedTuple):
    """A class's score is `gate * (view @ key + offset)`."""

    source: str
    name: str
    prior: float
    gate: np.ndarray
    offsets: np.ndarray | float = 0.0
    view: str = ""
    """`whitened`, `joint` or `attributes`. Empty for a channel without keys."""
    keys: Vectors | None = None

    @property
    def usual_spread(self) -> float:
        """Of one image's scores. Cosines to texts differ least."""
        return 0.02 if self.view == "joint" or self.name == "crowding" else 0.1


class _Process(NamedTuple):
    """A Gaussian process from a source's vectors to classes' mean photos."""

    centre: Float[np.ndarray, " dim"]
    varies: np.ndarray
    support: Float[np.ndarray, "support dim"]
    coefficients: Float[np.ndarray, "support channel"]


@dataclasses.dataclass(frozen=True, eq=False)
class Evidence:
    """What a model knows of its own classes."""

    described: Described
    photos: Photos
    matched: tuple[str, ...]
    """The text sources that fit the photos, and so are matched with images."""
    doubted: tuple[str, ...] = ()
    """Those that do not."""

    @property
    def own_classes(self) -> Query:
        return Query(self.described, np.arange(len(self.photos.counts)))

    def channels(self, query: Query) -> Iterator[Channel]:
        counts = self._counts(query)
        by_photos = (counts / (counts + 1)).astype(np.float32)
        yield from self._matches(query, by_photos)
        if not self._is_seen.any():
            return
        means = self.photos.whitened[query.known_as]
        yield Channel(PHOTOS, "mean", PHOTO_WEIGHT, by_photos, *self._closeness(means))
        # With few classes or photos, a class's next photo is hardly nearer than others.
        seen = self.photos.counts[self._is_seen]
        bias = FEW_CLASSES_BIAS / len(seen) + FEW_PHOTOS_BIAS / seen.mean()
        if len(seen) == 1:  # No photo of another class then shows what is far.
            bias -= 2 * FEW_PHOTOS_BIAS / seen.mean()
        yield Channel(PHOTOS, BIAS, bias, by_photos, 1.0)
        yield from self._few(counts, means)
        trusted = self._trusted
        for name in self._processes:
            prior = PROTOTYPE_WEIGHT / len(trusted) if name in trusted else 0.0
            offsets, view, keys = self._closeness(self._predicted(query, name, trusted))
            # Less the closeness to any photo. That is the same for all classes, but
            # would rank images by how usual they are.
            usual_offset, _, usual_key = self._closeness(self.mean_photo[None])
            offsets = (1 - by_photos) * offsets - usual_offset
            keys = (1 - by_photos[:, None]) * keys - usual_key
            everyone = np.ones_like(by_photos)
            yield Channel(name, "prototype", prior, everyone, offsets, view, keys)
        if "attributes" in self.described:
            keys = lift(query.described["attributes"][:, 0])
            yield Channel(ATTENTION, "cosine", 0, 1 - by_photos, 0, "attributes", keys)

    def prototypes(self, query: Query) -> Vectors:
        """Each class's expected mean photo, by its photos and all trusted sources."""
        sources = self._trusted or list(self._processes)
        each = [self._predicted(query, x, self._trusted) for x in sources]
        predicted = np.mean(each or [self.mean_photo], axis=0)
        counts = self._counts(query)[:, None]
        means = self.photos.whitened[query.known_as]
        return ((counts * means + predicted) / (counts + 1)).astype(np.float32)

    def _counts(self, query: Query) -> np.ndarray:
        return self.photos.counts[query.known_as] * (query.known_as >= 0)

    def _few(self, counts: np.ndarray, means: Vectors) -> Iterator[Channel]:
        """The mean of few photos is off by chance, which makes its class seem odd."""
        usual = self.photos.counts.sum() / (self.photos.counts**2).sum()
        lack = ((1 / np.maximum(counts, 1) - usual).clip(0) * (counts > 0)).astype("f4")
        oddness = ((means - self.mean_photo) ** 2).sum(axis=1) / self._variance - 1
        bias, mean, odd = FEW
        yield Channel(PHOTOS, bias, FEW[bias], lack, 1.0)
        yield Channel(PHOTOS, mean, FEW[mean], lack, *self._closeness(means))
        yield Channel(PHOTOS, odd, FEW[odd], lack, oddness)

    def _matches(self, query: Query, by_photos: np.ndarray) -> Iterator[Channel]:
        """The image-text model's own cosines, and two corrections from the photos."""
        everyone, is_seen = np.ones_like(by_photos), self._is_seen
        for rank, name in enumerate(self.matched):
            texts = self._texts(query, name)
            prior = (FURTHER_TEXT if rank else FIRST_TEXT) / texts.shape[1]
            for number, keys in enumerate(texts.swapaxes(0, 1), 1):
                title = f"{WORDING} {number}"
                yield Channel(name, title, prior, everyone, 0, "joint", keys)
            if is_seen.sum() > NEIGHBOURS:
                mean, (level, crowding) = unit(texts.sum(axis=1)), self._usual[name]
                yield Channel(name, "discount", 0, by_photos, level, "joint", -mean)
                offsets = crowding - self._crowding(mean, query.known_as)
                yield Channel(name, "crowding", 0, 1 - by_photos, offsets)

    def _texts(self, query: Query, name: str) -> Float[np.ndarray, "cls wording joint"]:
        """A class that lacks this text gets another of its own, or else the mean."""
        texts = query.described[name]
        if has(texts).all():
            return texts
        own = self.described[name]
        others = sum(unit(query.described[x].sum(axis=1)) for x in self.matched)
        others = unit(others)[:, None]
        spare = np.where(has(others)[:, None, None], others, own[has(own)].mean(0))
        return np.where(has(texts)[:, None, None], texts, spare)

    def _crowding(self, texts: Vectors, known_as: np.ndarray) -> np.ndarray:
        """How well each text fits the photos of the nearest other classes."""
        seen = np.flatnonzero(self._is_seen)
        means, found = self.photos.joint[seen], []
        for rows in np.array_split(np.arange(len(texts)), len(texts) // 500 + 1):
            cosines = np.where(known_as[rows, None] == seen, -1, texts[rows] @ means.T)
            nearest = np.partition(cosines, -NEIGHBOURS, axis=1)[:, -NEIGHBOURS:]
            found.append(nearest.mean(axis=1))
        return np.concatenate(found)

    def _closeness(self, means: Vectors) -> tuple[np.ndarray, str, Vectors]:
        """1/2 less half the squared distance, in units of the photos' variance."""
        variance = self._variance
        offsets = 0.5 - (1 + (means**2).sum(axis=1)) / (2 * variance)
        return offsets, "whitened", means / variance

    def _predicted(self, query: Query, name: str, trusted: list[str]) -> Vectors:
        """Mean photos by one source or, for a class that lacks it, by its others."""

        def predict(source: str, classes: np.ndarray) -> Vectors:
            centre, varies, support, coefficients = self._processes[source]
            own = query.described[source][classes]
            vectors = unit((own.mean(axis=1) - centre) * varies)
            return _kernel(vectors, support) @ coefficients * has(own)[:, None]

        offsets = predict(name, np.arange(len(query.known_as)))
        if len(lacking := np.flatnonzero(~has(query.described[name]))) and trusted:
            count = sum(has(query.described[x])[lacking, None] for x in trusted)
            total = sum(predict(source, lacking) for source in trusted)
            offsets[lacking] = total / np.maximum(count, 1)
        return self.mean_photo + offsets

    @functools.cached_property
    def _is_seen(self) -> np.ndarray:
        return self.photos.counts > 0

    @functools.cached_property
    def _trusted(self) -> list[str]:
        return [name for name in self._processes if name not in self.doubted]

    @functools.cached_property
    def mean_photo(self) -> np.ndarray:
        return self.photos.whitened[self._is_seen].mean(axis=0)

    @functools.cached_property
    def _variance(self) -> float:
        """Of the whitened photos, which a usual value steadies if they are few."""
        count = self.photos.counts.sum()
        squares = count * (1 - self.mean_photo @ self.mean_photo)
        return float((squares + 2 * USUAL_VARIANCE) / (count + 1))

    @functools.cached_property
    def _usual(self) -> dict[str, tuple[float, float]]:
        """The seen classes' mean cosine to their own text, and their mean crowding."""
        seen, found = np.flatnonzero(self._is_seen), {}
        for name in self.matched:
            texts = unit(self._texts(self.own_classes, name).sum(axis=1))[seen]
            level = (texts * self.photos.joint[seen]).sum(axis=1).mean()
            found[name] = level, self._crowding(texts, seen).mean()
        return found

    @functools.cached_property
    def _processes(self) -> dict[str, _Process]:
        found = {}
        for name, described in self.described.items():
            classes = np.flatnonzero(self._is_seen & has(described))
            if not len(classes):
                continue
            classes = np.random.default_rng(0).permutation(classes)[:SUPPORT_CLASSES]
            vectors = described[classes].mean(axis=1)
            # A trait that no seen class has must not shorten the others.
            centre, varies = vectors.mean(axis=0), np.ptp(vectors, axis=0) > 0
            support = unit((vectors - centre) * varies)
            noise = CLASS_NOISE + PHOTO_NOISE / self.photos.counts[classes]
            coefficients = np.linalg.solve(
                _kernel(support, support) + np.diag(noise),
                self.photos.whitened[classes] - self.mean_photo,
            )
            found[name] = _Process(centre, varies, support, coefficients.astype("f4"))
        return found


def _kernel(first: Vectors, second: np.ndarray) -> np.ndarray:
    cosines = first @ second.T
    return (cosines + np.exp(cosines - 1)) / 2


def has(described: np.ndarray) -> np.ndarray:
    """Which classes have this source."""
    return np.asarray(described.any(axis=(1, 2)))
