"""The config: its fields, their checks, and config files."""

from hrt_jax.config.base import base_config, with_variant
from hrt_jax.settings import require_choice

__all__ = ["base_config", "require_choice", "with_variant"]
