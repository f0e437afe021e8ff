"""Capsule routing as pure functions of one example. Callers add `vmap` and `jit`."""

from hrt_jax.routing.anchored import AnchoredRouted, anchored_routing
from hrt_jax.routing.em import EmRouted, em_routing
from hrt_jax.routing.fusion import jit
from hrt_jax.routing.inverted import InvertedRouted, inverted_routing, layer_norm
from hrt_jax.routing.iterations import Capped

__all__ = [
    "AnchoredRouted",
    "Capped",
    "EmRouted",
    "InvertedRouted",
    "anchored_routing",
    "em_routing",
    "inverted_routing",
    "jit",
    "layer_norm",
]
