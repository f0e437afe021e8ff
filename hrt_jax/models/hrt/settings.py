"""The settings of HRT and DAZLE. docs/method.md explains them."""

from collections.abc import Iterator

from ml_collections import ConfigDict

from hrt_jax.models.family import group_scales, loss_weights
from hrt_jax.models.hrt.routings import ROUTINGS, chosen_routing, routing_settings
from hrt_jax.settings import Setting, Settings, Unused, one_of

_DECODER = {
    "model.gates": Setting(True),
    "model.unit_patches": Setting(True),
    "model.unit_attributes": Setting(False),
    "model.train_attributes": Setting(True),
    "loss.calibration": one_of("unseen_mass", "cross_entropy"),
    "loss.regression": one_of("mean", "sum"),
    "loss.regress_gated": Setting(True),
    **loss_weights(cross_entropy=1.0, calibration=0.1, regression=0.033),
    **group_scales("attribute_vectors", "decoder"),
}
_CAPSULES = {
    "model.patch_routing": Setting("em", ROUTINGS["patch"]),
    "model.attribute_routing": Setting("inverted", ROUTINGS["attribute"]),
    **group_scales("patch_routing", "attribute_routing"),
}


def dazle_settings() -> Settings:
    return {**_DECODER, **group_scales("attention")}


def hrt_settings() -> Settings:
    return {
        "model.encoder": one_of("capsules", "convolution", "none"),
        **_CAPSULES,
        **routing_settings(*ROUTINGS),
        **_DECODER,
        **group_scales("attribute_capsules", "convolution"),
    }


def unused_by_dazle(config: ConfigDict) -> Iterator[Unused]:
    if not config.model.train_attributes:
        frozen = tuple(group_scales("attribute_vectors", "attribute_capsules"))
        yield Unused(frozen, "model.train_attributes is false")
    if not config.loss.weights.regression:
        fields = "loss.regression", "loss.regress_gated"
        yield Unused(fields, "loss.weights.regression is 0")
    if not config.loss.weights.calibration:
        yield Unused(("loss.calibration",), "loss.weights.calibration is 0")


def unused_by_hrt(config: ConfigDict) -> Iterator[Unused]:
    yield from unused_by_dazle(config)
    model, routing = config.model, (*_CAPSULES, *routing_settings(*ROUTINGS))
    without = {
        "capsules": tuple(group_scales("convolution")),
        "convolution": routing,
        "none": (*routing, *group_scales("convolution", "attribute_capsules")),
    }
    yield Unused(without[model.encoder], f"model.encoder is {model.encoder}")
    chosen = {stage: chosen_routing(config, stage) for stage in ROUTINGS}
    for stage, own in chosen.items():
        field = f"{stage}_routing"
        not_chosen = tuple(routing_settings(stage).keys() - own.settings.keys())
        reason = f"model.{field} is {model[field]}"
        # The other stage's module may have declared such a field too.
        shared = {x for y in ROUTINGS if y != stage for x in chosen[y].settings}
        for fields, why in (Unused(not_chosen, reason), *own.unused(config)):
            yield Unused(tuple(set(fields) - shared), why)
