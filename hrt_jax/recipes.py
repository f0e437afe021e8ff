"""Settings that several config files share. docs/method.md explains them."""

from ml_collections import ConfigDict

# HRT as its authors' code computes it, and as their paper prints it.
HRT_VARIANTS = {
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


def start_from_attributes(config: ConfigDict) -> None:
    """Our votes and initial values, with which attention learns in a few epochs."""
    config.model.shared_votes = True
    config.model.init.votes = "attributes"
    config.model.init.parent_bias = 32.0
    config.model.init.pose_bias_scale = 3.0
