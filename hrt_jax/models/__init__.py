"""Flax modules and their losses. A new model is one entry in `MODELS`."""

from hrt_jax.models.closed_form.family import build_closed_form
from hrt_jax.models.hrt.decoder import Decoder
from hrt_jax.models.hrt.encoder import AttributeRouting, PatchRouting
from hrt_jax.models.hrt.family import build_hrt
from hrt_jax.models.hrt.model import HRT, HrtOutputs
from hrt_jax.models.hrt_plus.attention import AttributeAttention
from hrt_jax.models.hrt_plus.family import build_hrt_plus
from hrt_jax.models.records import Classes, Inputs, Model, Params
from hrt_jax.models.s2ga.family import build_s2ga
from hrt_jax.models.s2ga.model import S2GA, S2gaOutputs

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
