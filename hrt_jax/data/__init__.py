"""Readers that turn any source into one task record."""

from hrt_jax.data.arrays import task_from_arrays
from hrt_jax.data.sources import SOURCES, data_root, load_task
from hrt_jax.data.splits import validation_task
from hrt_jax.data.task import Task

__all__ = [
    "SOURCES",
    "Task",
    "data_root",
    "load_task",
    "task_from_arrays",
    "validation_task",
]
