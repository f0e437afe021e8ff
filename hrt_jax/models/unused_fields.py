"""Which fields of the shared config each model leaves unread, and why."""

from collections.abc import Iterator

from ml_collections import ConfigDict

from hrt_jax.config import flatten

Unused = tuple[tuple[str, ...], str]
"""The beginnings of some fields' names, and the reason."""


def _scales(*groups: str) -> tuple[str, ...]:
    return tuple(f"train.{x}_scales.{y}" for x in ("rate", "decay") for y in groups)


_EM = ("model.em_",)
_ROUTING = (
    *_EM,
    *("model.primary_capsules", "model.patch_routing", "model.patch_norm"),
    *("model.inverted_iterations", "model.vote_softmax", "model.agreement_scale"),
    *("model.shared_votes", "model.init."),
    *_scales("patch_routing", "attribute_routing"),
)
_DECODER = (
    *("model.gates", "model.unit_", "model.train_attributes"),
    *("loss.classes", "loss.calibration", "loss.regress"),
    *(f"loss.weights.{x}" for x in ("cross_entropy", "calibration", "regression")),
    *_scales("attribute_vectors", "decoder"),
)
_USED = {
    "hrt": (
        *_DECODER,
        *_ROUTING,
        "model.encoder",
        *_scales("attribute_capsules", "convolution"),
    ),
    "dazle": (*_DECODER, *_scales("attention")),
    "hrt_plus": (
        *("model.prototypes.", "model.plus.", "model.inverted_iterations"),
        *("loss.classes", "loss.weights.cross_entropy", "loss.weights.regression"),
        *_scales("attention", "attribute_routing", "decoder"),
    ),
    "s2ga": (
        *("model.s2ga.", "loss.classes"),
        *(f"loss.weights.{x}" for x in ("cross_entropy", "guide", "alignment")),
    ),
    "closed_form": ("model.prototypes.",),
}
_OF_SOME_MODELS = ("model.", "loss.", "train.rate_scales.", "train.decay_scales.")


def unused_by_model(config: ConfigDict) -> Iterator[Unused]:
    """Nothing for a model that the user has added, which may read any field."""
    model = config.model
    if model.name not in _USED:
        return
    used = ("model.name", *_USED[model.name])
    others = (x for x in flatten(config) if x.startswith(_OF_SOME_MODELS))
    yield (
        tuple(x for x in others if not x.startswith(used)),
        f"the model {model.name} does not use it",
    )
    if model.name in ("hrt", "dazle"):
        yield from _unused_by_hrt(model)
    elif model.name == "s2ga":
        if model.s2ga.alignment == "squared":
            yield ("model.s2ga.margin",), "model.s2ga.alignment is squared"
        if not model.s2ga.layers:
            fields = ("model.s2ga.latent_dim", "loss.weights.guide")
            yield fields, "model.s2ga.layers is 0"
    elif model.name == "hrt_plus" and model.inverted_iterations == 1:
        routing = ("model.plus.capsule_dim", *_scales("attribute_routing"))
        yield routing, "model.inverted_iterations is 1"
    elif model.name == "closed_form":
        steps = ("images_per_class", "min_epoch_steps", "patience", "optimizer")
        rates = ("learning_rate", "weight_decay", "schedule", "cut_after_epoch")
        yield tuple(f"train.{x}" for x in steps + rates), "closed_form is not trained"


def _unused_by_hrt(model: ConfigDict) -> Iterator[Unused]:
    if not model.train_attributes:
        frozen = _scales("attribute_vectors", "attribute_capsules")
        yield frozen, "model.train_attributes is false"
    if model.name == "dazle":
        return
    yield (
        {
            "capsules": _scales("convolution"),
            "convolution": _ROUTING,
            "none": (*_ROUTING, *_scales("convolution", "attribute_capsules")),
        }[model.encoder],
        f"model.encoder is {model.encoder}",
    )
    if model.patch_routing == "mean":
        yield _EM, "model.patch_routing is mean"
    if model.em_iterations == 1:
        fields = ("model.em_background", "model.em_inverse_temperature")
        yield fields, "model.em_iterations is 1"
    if model.inverted_iterations == 1:
        fields = ("model.agreement_scale", "model.init.parent_bias")
        yield fields, "model.inverted_iterations is 1"
