"""The modules that `model.patch_routing` and `model.attribute_routing` can name."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import flax.linen as nn
from ml_collections import ConfigDict

from hrt_jax.models.hrt.encoder import AttributeRouting, PatchRouting
from hrt_jax.settings import (
    Registry,
    Setting,
    Settings,
    Unused,
    nonnegative,
    one_of,
    positive,
)


class Routing(NamedTuple):
    build: Callable[[ConfigDict], nn.Module]
    settings: Settings
    unused: Callable[[ConfigDict], Iterable[Unused]] = lambda config: ()
    """Its settings that the values of others switch off."""


def _mean_routing(config: ConfigDict) -> PatchRouting:
    model = config.model
    return PatchRouting(
        model.primary_capsules, use_em=False, normalize=model.patch_norm
    )


def _em_routing(config: ConfigDict) -> PatchRouting:
    model = config.model
    return PatchRouting(
        num_primary=model.primary_capsules,
        num_iters=model.em_iterations,
        background=model.em_background,
        inverse_temperature=model.em_inverse_temperature,
        normalize=model.patch_norm,
    )


def _unused_by_em(config: ConfigDict) -> Iterator[Unused]:
    if config.model.em_iterations == 1:
        fields = "model.em_background", "model.em_inverse_temperature"
        yield Unused(fields, "model.em_iterations is 1")


def _unused_by_inverted(config: ConfigDict) -> Iterator[Unused]:
    if config.model.inverted_iterations == 1:
        fields = "model.agreement_scale", "model.init.parent_bias"
        yield Unused(fields, "model.inverted_iterations is 1")


def _inverted_routing(config: ConfigDict) -> AttributeRouting:
    model = config.model
    return AttributeRouting(
        num_iters=model.inverted_iterations,
        vote_softmax=model.vote_softmax,
        agreement_scale=model.agreement_scale,
        shared_votes=model.shared_votes,
    )


_PRIMARY_CAPSULES = {
    "model.primary_capsules": positive(128),
    "model.patch_norm": Setting(True),
    "model.init.pose_bias_scale": nonnegative(1.0, traced=True),
}
_EM = {
    "model.em_iterations": positive(5, traced=True),
    "model.em_background": Setting(True),
    "model.em_inverse_temperature": nonnegative(1e-3, traced=True),
}
_INVERTED = {
    "model.inverted_iterations": positive(2, traced=True),
    "model.vote_softmax": Setting(True),
    "model.agreement_scale": nonnegative(0.25, traced=True),
    "model.shared_votes": Setting(False),
    "model.init.votes": one_of("random", "attributes"),
    "model.init.parent_bias": nonnegative(0.0, traced=True),
}

ROUTINGS: dict[str, Registry[Routing]] = {
    "patch": Registry(
        {
            "em": Routing(_em_routing, _PRIMARY_CAPSULES | _EM, _unused_by_em),
            "mean": Routing(_mean_routing, _PRIMARY_CAPSULES),
        }
    ),
    "attribute": Registry(
        {"inverted": Routing(_inverted_routing, _INVERTED, _unused_by_inverted)}
    ),
}


def chosen_routing(config: ConfigDict, stage: str) -> Routing:
    return ROUTINGS[stage][config.model[f"{stage}_routing"]]


def routing_settings(*stages: str) -> dict[str, Setting]:
    """The settings of all modules that are registered for these stages."""
    routings = (x for stage in stages for x in ROUTINGS[stage].values())
    return {name: x for routing in routings for name, x in routing.settings.items()}
