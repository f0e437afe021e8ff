"""HRT on SUN's proposed split, with the paper's settings and real EM.

python -m hrt_jax.train --config configs/sun.py[:released|:printed]

No accuracy has been measured with it.
"""

from ml_collections import ConfigDict

from hrt_jax.config import base_config, with_variant
from hrt_jax.recipes import HRT_VARIANTS


def get_config(variant: str = "") -> ConfigDict:
    config = base_config()
    config.data.name = "sun"
    config.backbone.bfloat16 = True
    # The paper's.
    config.backbone.name = "timm/resnet101.tv_in1k"
    config.backbone.last_stride = 2  # 7x7 patches.
    config.semantics.attribute_vectors = "glove"
    config.gamma.seen = -0.5
    config.gamma.unseen = 1.0
    # The authors' code's.
    config.train.batch_size = 150
    config.train.images_per_class = 1
    config.train.learning_rate = 1e-4
    config.train.cut_after_epoch = 52
    # Ours: their code trains for 200 epochs, and picks one on the test set.
    config.train.epochs = 60
    return with_variant(config, HRT_VARIANTS, variant)
