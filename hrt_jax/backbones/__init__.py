"""Frozen backbones, which turn pixels into patch vectors and a whole-image vector."""

from hrt_jax.backbones.backbone import Backbone, load_backbone

__all__ = ["Backbone", "load_backbone"]
