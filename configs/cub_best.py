"""Our most accurate recipe, HRT+ on dinov2-small, on CUB's proposed split.

python -m hrt_jax.train --config configs/cub_best.py
python -m hrt_jax.train --config configs/cub_best.py:large         at 336 px
python -m hrt_jax.train --config configs/cub_best.py:no_routing
python -m hrt_jax.train --config configs/cub_best.py:closed_form   the baseline

docs/hrt-plus.md describes the model.
"""

from ml_collections import ConfigDict

from hrt_jax.recipes import best_config


def get_config(variant: str = "") -> ConfigDict:
    config = best_config(variant)
    config.data.name = "cub"
    return config
