"""Flax modules and their losses. A new model is one entry in `MODELS`."""

from hrt_jax.models.hrt import HRT, HrtOutputs
from hrt_jax.models.hrt_setup import build_hrt
from hrt_jax.models.records import Classes, Inputs, Model, Params
from hrt_jax.models.s2ga import S2GA, S2gaOutputs
from hrt_jax.models.s2ga_setup import build_s2ga

MODELS = {"hrt": build_hrt, "s2ga": build_s2ga}
NEED_ATTRIBUTE_VECTORS = {"hrt"}

__all__ = [
    "HRT",
    "MODELS",
    "NEED_ATTRIBUTE_VECTORS",
    "S2GA",
    "Classes",
    "HrtOutputs",
    "Inputs",
    "Model",
    "Params",
    "S2gaOutputs",
]
