"""HRT on CUB's proposed split.

python -m hrt_jax.train --config configs/cub.py            real EM, our recipe
python -m hrt_jax.train --config configs/cub.py:released   the authors' code
python -m hrt_jax.train --config configs/cub.py:printed    the paper's text

docs/method.md lists how the three differ.
"""

from ml_collections import ConfigDict

from hrt_jax.config import base_config, with_variant

# Both train by the base config's recipe, which is the authors'.
VARIANTS = {
    "released": {
        "model.patch_routing": "mean",
        "features.second_view": True,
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


def get_config(variant: str = "") -> ConfigDict:
    config = base_config()
    config.data.name = "cub"
    # The paper's.
    config.backbone.name = "timm/resnet101.tv_in1k"
    config.backbone.last_stride = 1
    config.semantics.attribute_vectors = "glove"
    config.gamma.seen = -0.5
    config.gamma.unseen = 1.0
    if variant:
        return with_variant(config, VARIANTS, variant)

    # Ours, chosen on validation classes.
    return config
