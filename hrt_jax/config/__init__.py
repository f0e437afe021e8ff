"""The config: its fields, their checks, and config files."""

from hrt_jax.config.base import *
