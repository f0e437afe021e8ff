"""A fitted blend: its classes' evidence, and the weight of each channel."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from hrt_jax.models.blend.channels import FIRST_TEXT, Channel, Evidence, Query
from hrt_jax.models.blend.sources import ATTENTION, PHOTOS
from hrt_jax.models.blend.views import Photos, views_of
from hrt_jax.models.records import Params

Weights = dict[tuple[str, str], float]
"""By source and channel."""
ClassVectors = Float[np.ndarray, "cls width"]


class Blend(NamedTuple):
    params: Params
    """What the model needs to turn an image into its vector."""
    evidence: Evidence
    weights: Weights

    @property
    def sources(self) -> list[str]:
        """Those that have any weight."""
        return list(dict.fromkeys(x for (x, _), y in self.weights.items() if y))

    @property
    def has_prototypes(self) -> bool:
        return (
            PHOTOS in self.sources and int(np.sum(self.evidence.photos.counts > 0)) > 1
        )

    def locate(
        self, summaries: np.ndarray, query: Query
    ) -> tuple[np.ndarray, np.ndarray]:
        """Images and classes' prototypes, in the whitened view around its mean."""
        vectors = views_of(self.params["whitening"], summaries).whitened
        centre = self.evidence.mean_photo
        return vectors - centre, self.evidence.prototypes(query) - centre

    def class_vectors(
        self, query: Query | None = None, sources: Collection[str] | None = None
    ) -> ClassVectors:
        """Vectors whose products with an image's are the scores, or `sources`' share.

        Without `query`, those of the model's own classes.
        """
        query = query or self.evidence.own_classes
        vectors, places = self._zeros(len(query.known_as))
        for channel, weight in self._weighted(query):
            if sources is None or channel.source in sources:
                factors = weight * channel.gate
                vectors[:, -1] += factors * channel.offsets
                if channel.keys is not None:
                    vectors[:, places[channel.view]] += factors[:, None] * channel.keys
        return vectors

    def text_vectors(self, texts: Float[np.ndarray, "cls joint"]) -> ClassVectors:
        """Class vectors that score by the image-text model alone."""
        vectors, places = self._zeros(len(texts))
        vectors[:, places["joint"]] = FIRST_TEXT * texts
        return vectors

    def to_tree(self) -> dict[str, Any]:
        evidence = self.evidence
        return self.params | {
            "blend": {
                "described": evidence.described,
                "photos": evidence.photos._asdict(),
                "matched": np.array(evidence.matched, str),
                "doubted": np.array(evidence.doubted, str),
                "channels": np.array(list(self.weights), str),
                "weights": np.array(list(self.weights.values())),
            }
        }

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> "Blend":
        params = dict(tree)
        own = params.pop("blend")
        evidence = Evidence(
            own.get("described", {}),
            Photos(**own["photos"]),
            tuple(own["matched"].tolist()),
            tuple(own["doubted"].tolist()),
        )
        channels = map(tuple, own["channels"].tolist())
        weights = dict(zip(channels, own["weights"].tolist(), strict=True))
        return cls(params, evidence, weights)

    def _weighted(self, query: Query) -> Iterator[tuple[Channel, float]]:
        for channel in self.evidence.channels(query):
            if weight := self.weights.get((channel.source, channel.name)):
                yield channel, weight

    def _zeros(self, count: int) -> tuple[ClassVectors, dict[str, slice]]:
        """Empty class vectors, and where each view lies in them. The last is for 1."""
        joint, whitened = self.params["whitening"]["image_text"].shape
        width = whitened + joint
        if ATTENTION in self.params:
            width += len(self.params[ATTENTION]["decoder"]) + 1
        places = {
            "whitened": slice(whitened),
            "joint": slice(whitened, whitened + joint),
            "attributes": slice(whitened + joint, width),
        }
        return np.zeros((count, width + 1), np.float32), places
