"""Settings that several config files share. The docs of each model explain them."""

from typing import Any

from ml_collections import ConfigDict

from hrt_jax.config import base_config, with_variant
from hrt_jax.settings import flatten

# HRT as its authors' code computes it, and as their paper prints it.
HRT_VARIANTS = {
    "released": {
        "model.patch_routing": "mean",
        "features.second_view": True,
        "backbone.bfloat16": False,
        "compute.matmul_precision": "float32",
    },
    "printed": {
        "model.unit_patches": False,
        "model.em_background": False,
        "model.patch_norm": False,
        "model.vote_softmax": False,
        "model.agreement_scale": 1.0,
        "model.train_attributes": False,
        "loss.calibration": "cross_entropy",
        "loss.regression": "sum",
        "loss.regress_gated": False,
        "train.learning_rate": 1e-3,
    },
}
# DAZLE's own recipe for CUB.
DAZLE = {
    "model.name": "dazle",
    "loss.weights.regression": 0.0,
    "gamma.seen": -1.0,
    "gamma.unseen": 1.0,
    "train.epochs": 20,
}
_PLAIN_PROTOTYPES = flatten({"model": {"prototypes": base_config().model.prototypes}})
BEST_VARIANTS: dict[str, dict[str, Any]] = {
    "large": {"backbone.image_size": 336},
    "no_routing": {"model.inverted_iterations": 1},
    "closed_form": _PLAIN_PROTOTYPES
    | {
        "model.name": "closed_form",
        "semantics.power": 1.0,
        "semantics.normalize": "unit",
        "gamma.unseen": 2.5,
        "train.epochs": 1,
    },
}


def start_from_attributes(config: ConfigDict) -> None:
    """Our votes and initial values, with which attention learns in a few epochs."""
    config.model.shared_votes = True
    config.model.init.votes = "attributes"
    config.model.init.parent_bias = 32.0
    config.model.init.pose_bias_scale = 3.0


def best_config(variant: str) -> ConfigDict:
    """Ours throughout, chosen on validation classes: see docs/results.md."""
    config = base_config()
    config.backbone.name = "facebook/dinov2-small"
    config.backbone.bfloat16 = True
    config.semantics.power = 0.7
    config.semantics.normalize = "centre"
    # Unseen classes stay out of training, so one that is added later fares the same.
    config.loss.classes = "seen"
    config.gamma.validation_classes = 20
    config.gamma.update(seen=0.0, unseen=1.5, prior_classes=10)

    config.model.name = "hrt_plus"
    config.model.prototypes.update(
        shrinkage=4.0, ridge=0.15, gaussian=2.0, discount=0.6, novelty=0.05
    )
    config.model.prototypes.relevance = True
    config.loss.weights.regression = 0.1
    config.train.update(optimizer="adam", schedule="cosine", epochs=4)
    config.train.update(learning_rate=2e-2, weight_decay=0.0, min_epoch_steps=50)
    config.train.rate_scales.attention = 30.0
    return with_variant(config, BEST_VARIANTS, variant)


def blend_config(variant: str) -> ConfigDict:
    """The blend, whose attention trains as HRT+'s does: see docs/blend.md."""
    config = best_config("")
    config.model.name = "blend"
    config.image_text.name = "google/siglip2-base-patch16-224"
    config.model.inverted_iterations = 1
    config.train.min_epoch_steps = 25
    names = {
        "backbone.name": "",
        "model.blend.sources": "names",
        "model.blend.learn": False,
    }
    return with_variant(config, {"names": names}, variant)


def s2ga_config(variant: str) -> ConfigDict:
    config = base_config()
    config.model.name = "s2ga"
    config.backbone.name = "facebook/dinov2-small"
    config.backbone.bfloat16 = True
    config.backbone.crop = False
    config.features.regions = "annotated"
    # For class names only.
    config.semantics.attribute_vectors = "sentence-transformers/all-MiniLM-L6-v2"
    config.gamma.validation_classes = 20
    config.gamma.seen = config.gamma.unseen = 0.0
    # The paper's: at most 3,000 steps, with early stopping on validation classes.
    config.semantics.normalize = "range"
    config.loss.classes = "seen"
    config.train.batch_size = 512
    config.train.epochs = config.train.cut_after_epoch = 60
    config.train.min_epoch_steps = 50
    config.train.patience = 3
    config.train.learning_rate = 1e-4
    config.train.weight_decay = 0.0
    if variant:
        return with_variant(config, {"printed": {}}, variant)

    # Ours, chosen on validation classes: see docs/s2ga.md.
    config.model.s2ga.whiten = True
    config.model.s2ga.prototype_relu = False
    config.model.s2ga.distance = "cosine"
    return config
