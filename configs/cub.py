"""HRT on CUB's proposed split.

python -m hrt_jax.train --config configs/cub.py            real EM, our recipe
python -m hrt_jax.train --config configs/cub.py:released   the authors' code
python -m hrt_jax.train --config configs/cub.py:printed    the paper's text
python -m hrt_jax.train --config configs/cub.py:dazle      the passive baseline

docs/method.md lists how they differ. --config.data.split=scs or sce chooses
another split.
"""

from ml_collections import ConfigDict

from hrt_jax.config import base_config, with_variant
from hrt_jax.recipes import DAZLE, HRT_VARIANTS, start_from_attributes


def get_config(variant: str = "") -> ConfigDict:
    config = base_config()
    config.data.name = "cub"
    config.backbone.bfloat16 = True
    # The paper's.
    config.backbone.name = "timm/resnet101.tv_in1k"
    config.backbone.last_stride = 1
    config.semantics.attribute_vectors = "glove"
    config.gamma.seen = -0.5
    config.gamma.unseen = 1.0
    if variant:  # These train by the base config's recipe, which is the authors'.
        return with_variant(config, HRT_VARIANTS | {"dazle": DAZLE}, variant)

    # Ours, chosen on validation classes: see docs/results.md.
    start_from_attributes(config)
    config.train.optimizer = "adam"
    config.train.schedule = "cosine"
    config.train.epochs = 4
    config.train.learning_rate = 2.5e-3
    config.train.rate_scales.patch_routing = 0.2
    config.train.rate_scales.attribute_routing = 2.0
    config.train.rate_scales.attribute_capsules = 4.0
    config.train.rate_scales.attribute_vectors = 4.0
    config.train.weight_decay = 1e-4
    config.train.decay_scales.patch_routing = 0.0
    config.train.decay_scales.attribute_routing = 0.0
    config.train.decay_scales.attribute_capsules = 0.0
    return config
