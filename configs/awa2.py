"""HRT on AWA2's proposed split, with the paper's settings and real EM.

python -m hrt_jax.train --config configs/awa2.py[:released|:printed]

No accuracy has been measured with it.
"""

from ml_collections import ConfigDict

from hrt_jax.config import base_config, with_variant
from hrt_jax.recipes import HRT_VARIANTS


def get_config(variant: str = "") -> ConfigDict:
    config = base_config()
    config.data.name = "awa2"
    config.backbone.bfloat16 = True
    # The paper's.
    config.backbone.name = "timm/resnet101.tv_in1k"
    config.backbone.last_stride = 2  # 7x7 patches.
    config.semantics.attribute_vectors = "glove"
    config.gamma.seen = -0.8
    config.gamma.unseen = 1.0
    # The authors' code's.
    config.model.unit_attributes = True
    config.train.batch_size = 80
    config.train.images_per_class = 2
    config.train.learning_rate = 1e-5
    config.train.cut_after_epoch = 28
    # Ours: their code trains for 200 epochs, and picks one on the test set.
    config.train.epochs = 35
    return with_variant(config, HRT_VARIANTS, variant)
