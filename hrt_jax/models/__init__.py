"""The models: one folder for each family, with its modules, losses and settings."""

from ml_collections import ConfigDict

from hrt_jax.models.blend.family import BLEND, BLEND_FAMILY
from hrt_jax.models.closed_form.family import CLOSED_FORM_FAMILY
from hrt_jax.models.family import Build, Family
from hrt_jax.models.hrt.decoder import Decoder
from hrt_jax.models.hrt.encoder import AttributeRouting, PatchRouting
from hrt_jax.models.hrt.family import DAZLE_FAMILY, HRT_FAMILY
from hrt_jax.models.hrt.model import HRT, HrtOutputs
from hrt_jax.models.hrt_plus.attention import AttributeAttention
from hrt_jax.models.hrt_plus.attention_family import ATTENTION_FAMILY
from hrt_jax.models.hrt_plus.family import HRT_PLUS_FAMILY
from hrt_jax.models.records import Classes, Inputs, Model, Params, Reasons, Scores
from hrt_jax.models.s2ga.family import S2GA_FAMILY
from hrt_jax.models.s2ga.model import S2GA, S2gaOutputs
from hrt_jax.settings import Registry

MODELS: Registry[Build] = Registry(
    {
        "hrt": HRT_FAMILY,
        "hrt_plus": HRT_PLUS_FAMILY,
        "s2ga": S2GA_FAMILY,
        "dazle": DAZLE_FAMILY,
        "closed_form": CLOSED_FORM_FAMILY,
        "attention": ATTENTION_FAMILY,
        BLEND: BLEND_FAMILY,
    }
)
"""What `model.name` can be. An entry that is a bare function declares no settings."""


def family_of(config: ConfigDict) -> Family | None:
    entry = MODELS[config.model.name]
    return entry if isinstance(entry, Family) else None


__all__ = [
    "BLEND",
    "HRT",
    "MODELS",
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
    "Reasons",
    "S2gaOutputs",
    "Scores",
]
