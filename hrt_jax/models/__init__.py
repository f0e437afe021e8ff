"""Flax modules and their losses. A new model is one entry in `MODELS`."""

from hrt_jax.models.closed_form import build_closed_form
from hrt_jax.models.hrt import HRT, HrtOutputs
from hrt_jax.models.hrt_decoder import Decoder
from hrt_jax.models.hrt_encoder import AttributeRouting, PatchRouting
from hrt_jax.models.hrt_plus import AttributeAttention
from hrt_jax.models.hrt_plus_setup import build_hrt_plus
from hrt_jax.models.hrt_setup import build_hrt
from hrt_jax.models.records import Classes, Inputs, Model, Params
from hrt_jax.models.s2ga import S2GA, S2gaOutputs
from hrt_jax.models.s2ga_setup import build_s2ga

MODELS = {
    "hrt": build_hrt,
    "hrt_plus": build_hrt_plus,
    "s2ga": build_s2ga,
    "dazle": build_hrt,
    "closed_form": build_closed_form,
}
NEED_ATTRIBUTE_VECTORS = {"hrt", "dazle"}

__all__ = [
    "HRT",
    "MODELS",
    "NEED_ATTRIBUTE_VECTORS",
    "S2GA",
    "AttributeAttention",
    "AttributeRouting",
    "Classes",
    "Decoder",
    "HrtOutputs",
    "Inputs",
    "Model",
    "Params",
    "PatchRouting",
    "S2gaOutputs",
]
