"""A family of models: the function that builds one, and the settings that it owns."""

import dataclasses
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np
from jaxtyping import Float
from ml_collections import ConfigDict

from hrt_jax.errors import InputError
from hrt_jax.models.records import Model
from hrt_jax.settings import Settings, Unused, flatten, nonnegative, unflatten

Build = Callable[[ConfigDict, Float[np.ndarray, "attr word"]], Model]
# What any model may read, beside its own settings.
_SHARED = ("model.name", "gamma.seen", "gamma.unseen", "compute.chunk_size")
_LOSS_WEIGHTS = "loss.weights."


@dataclasses.dataclass(frozen=True)
class Family:
    build: Build
    settings: Callable[[], Settings]
    """A function, since registering a part of a model adds that part's settings."""
    needs_attribute_vectors: bool = False
    """Whether `build` takes word vectors of the attributes' names."""
    unused: Callable[[ConfigDict], Iterable[Unused]] = lambda config: ()
    """The settings that the values of others switch off."""
    structure: Callable[[ConfigDict], Hashable] = lambda config: None
    """Differs between runs whose traced settings give them different weights."""

    def __call__(
        self, config: ConfigDict, attribute_vectors: Float[np.ndarray, "attr word"]
    ) -> Model:
        """Builds the model, which sees only its own part of `config`."""
        model = self.build(own_part(config, self.settings()), attribute_vectors)
        if not (losses := model.losses):
            return model

        def declared_losses(*arguments: Any) -> Any:
            terms = losses(*arguments)
            self._check_terms(config.model.name, terms)
            return terms

        return model._replace(losses=declared_losses)

    def _check_terms(self, name: str, terms: Iterable[str]) -> None:
        weights = (x for x in self.settings() if x.startswith(_LOSS_WEIGHTS))
        declared = sorted(x.removeprefix(_LOSS_WEIGHTS) for x in weights)
        if sorted(terms) != declared:
            raise InputError(
                f"The model {name} returns the loss terms {sorted(terms)}, but "
                f"declares {declared}. Give `loss_weights` a weight for each term."
            )


def own_part(config: ConfigDict, settings: Settings) -> ConfigDict:
    """Only `settings` and the shared fields, since a run records no others."""
    fields = flatten(config)
    own = {name: fields.get(name, x.default) for name, x in settings.items()}
    return ConfigDict(unflatten(own | {name: fields[name] for name in _SHARED}))


def loss_weights(**defaults: float) -> Settings:
    """The field `loss.weights.TERM` for each term of a loss."""
    return {
        _LOSS_WEIGHTS + term: nonnegative(float(weight), traced=True)
        for term, weight in defaults.items()
    }


def group_scales(*groups: str) -> Settings:
    """Factors on the learning rate and weight decay, for top-level keys of weights."""
    return {
        f"train.{kind}_scales.{group}": nonnegative(1.0, traced=True)
        for kind in ("rate", "decay")
        for group in groups
    }
