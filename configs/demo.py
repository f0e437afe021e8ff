"""HRT on small drawn creatures, with no download.

python -m hrt_jax.train --config configs/demo.py
"""

from ml_collections import ConfigDict

from hrt_jax.config import base_config, with_variant
from hrt_jax.recipes import start_from_attributes


def get_config(variant: str = "") -> ConfigDict:
    config = base_config()
    config.data.name = "cluttered_creatures"
    config.semantics.attribute_vectors = "random"
    config.backbone.name = "random-filters"
    config.backbone.image_size = 96  # 6x6 patches.
    config.compute.extraction_batch_size = 50

    # Ours, chosen on validation classes.
    config.model.primary_capsules = 16
    start_from_attributes(config)
    config.gamma.seen = 0.0
    config.gamma.unseen = 0.5
    config.train.optimizer = "adam"
    config.train.schedule = "cosine"
    config.train.learning_rate = 3e-3
    config.train.rate_scales.patch_routing = 0.2
    config.train.rate_scales.attribute_routing = 5.0
    config.train.rate_scales.attribute_vectors = 20.0
    config.train.weight_decay = 0.0
    config.train.batch_size = 20
    config.train.epochs = 10
    return with_variant(config, {}, variant)
