"""Flax modules and their losses. A new model is one entry in `MODELS`."""

from hrt_jax.models.hrt import HRT, HrtOutputs
from hrt_jax.models.hrt_setup import build_hrt
from hrt_jax.models.records import Classes, Inputs, Model, Params

MODELS = {"hrt": build_hrt}

__all__ = ["HRT", "MODELS", "Classes", "HrtOutputs", "Inputs", "Model", "Params"]
