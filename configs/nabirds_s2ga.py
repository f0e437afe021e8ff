"""S2GA on NABirds' SCS split: annotated parts, class names and dinov2-small.

python -m hrt_jax.train --config configs/nabirds_s2ga.py --config.data.root=DIR

For the paper's articles, add --config.semantics.class_vectors=FILE. No accuracy has
been measured with it.
"""

from ml_collections import ConfigDict

from hrt_jax.recipes import s2ga_config


def get_config(variant: str = "") -> ConfigDict:
    config = s2ga_config(variant)
    config.data.name = "nabirds"
    config.data.split = "scs"
    config.semantics.text_dim = 400  # The paper's.
    return config
