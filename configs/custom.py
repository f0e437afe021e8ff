"""A classifier from whatever you have of your classes: names, texts, traits, photos.

python -m hrt_jax.train --config configs/custom.py --config.data.root=my_data

docs/own-data.md describes the folder, and docs/blend.md the model. To compare, the
variant `names` is SigLIP 2 alone, and `hrt_plus` is the strictly zero-shot HRT+.
`large`, `no_routing` and `closed_form` vary HRT+, and `s2ga` is S2GA.
"""

from ml_collections import ConfigDict

from hrt_jax.config import require_choice
from hrt_jax.recipes import BEST_VARIANTS, best_config, blend_config, s2ga_config


def get_config(variant: str = "") -> ConfigDict:
    if variant:
        known = ["names", "hrt_plus", *BEST_VARIANTS, "s2ga"]
        require_choice("The config's variant", variant, known)
    if variant in ("", "names"):
        config = blend_config(variant)
    elif variant == "s2ga":
        config = s2ga_config("")
        config.features.regions = "grid"
        config.train.batch_size = 64
    else:
        config = best_config("" if variant == "hrt_plus" else variant)
    config.data.name = "custom"
    return config
