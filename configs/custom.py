"""The recipe of cub_best.py, on your own folder of images and table of classes.

python -m hrt_jax.train --config configs/custom.py --config.data.root=my_data

docs/own-data.md describes the folder. The variants are `large`, `no_routing`,
`closed_form` and `s2ga`.
"""

from ml_collections import ConfigDict

from hrt_jax.config import require_choice
from hrt_jax.recipes import BEST_VARIANTS, best_config, s2ga_config


def get_config(variant: str = "") -> ConfigDict:
    if variant:
        require_choice("The config's variant", variant, [*BEST_VARIANTS, "s2ga"])
    if variant == "s2ga":
        config = s2ga_config("")
        config.features.regions = "grid"
        config.train.batch_size = 64
    else:
        config = best_config(variant)
    config.data.name = "custom"
    return config
