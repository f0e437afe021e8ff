"""HRT on your own folder of images and table of classes.

python -m hrt_jax.train --config configs/custom.py --config.data.root=my_data

docs/own-data.md describes the folder. The variant `s2ga` trains that model instead.
"""

from ml_collections import ConfigDict

from hrt_jax.config import base_config, with_variant
from hrt_jax.recipes import s2ga_config, start_from_attributes

VARIANTS = {
    "s2ga": {"data.name": "custom", "features.regions": "grid", "train.batch_size": 64},
}


def get_config(variant: str = "") -> ConfigDict:
    if variant:
        return with_variant(s2ga_config(""), VARIANTS, variant)
    config = base_config()
    config.data.name = "custom"
    config.backbone.name = "facebook/dinov2-small"
    config.semantics.attribute_vectors = "random"
    config.semantics.normalize = "centre"
    # Unseen classes stay out of training, so one that is added later fares the same.
    config.loss.classes = "seen"
    config.gamma.validation_classes = 20
    # Only for data that is too small to choose gamma on.
    config.gamma.seen = 0.0
    config.gamma.unseen = 0.0

    # Ours, chosen on validation classes: see docs/results.md.
    start_from_attributes(config)
    config.model.patch_routing = "mean"
    config.model.cosine_scale = 10.0
    config.model.init.score_scale = 0.0
    config.loss.weights.regression = 30.0
    config.train.optimizer = "adam"
    config.train.schedule = "cosine"
    config.train.epochs = 4
    config.train.min_epoch_steps = 50
    config.train.learning_rate = 5e-3
    config.train.rate_scales.patch_routing = 0.2
    config.train.rate_scales.attribute_routing = 2.0
    config.train.rate_scales.attribute_capsules = 4.0
    config.train.weight_decay = 0.0
    return config
