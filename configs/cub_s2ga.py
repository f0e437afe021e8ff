"""S2GA on CUB's SCS split: annotated parts, attributes and dinov2-small.

python -m hrt_jax.train --config configs/cub_s2ga.py           our recipe
python -m hrt_jax.train --config configs/cub_s2ga.py:printed   the paper's text

docs/s2ga.md has the flags for other regions, class vectors, splits and losses.
"""

from ml_collections import ConfigDict

from hrt_jax.recipes import s2ga_config


def get_config(variant: str = "") -> ConfigDict:
    config = s2ga_config(variant)
    config.data.name = "cub"
    config.data.split = "scs"
    config.semantics.text_dim = 200  # The paper's.
    return config
