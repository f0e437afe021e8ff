"""Readers that turn any source into one task record."""

from hrt_jax.data.sources import SOURCES, data_root, load_task
from hrt_jax.data.task import Task, validation_task

__all__ = ["SOURCES", "Task", "data_root", "load_task", "validation_task"]
