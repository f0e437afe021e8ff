"""The library in one import: `from hrt_jax import api`. docs/api.md has examples."""

from hrt_jax.compute.allocator import reuse_freed_memory
from hrt_jax.config.files import load_config
from hrt_jax.data.arrays import task_from_arrays
from hrt_jax.data.image_lists import task_from_images
from hrt_jax.errors import InputError
from hrt_jax.experiments.add.add import add
from hrt_jax.experiments.check import check
from hrt_jax.experiments.evaluate import evaluate
from hrt_jax.experiments.export.export import export
from hrt_jax.experiments.register import (
    register_backbone,
    register_data,
    register_model,
    register_routing,
    register_source,
)
from hrt_jax.experiments.retrieve import retrieve
from hrt_jax.experiments.sweep import sweep
from hrt_jax.experiments.train import train
from hrt_jax.inference.explain import Explanation, Term, explain
from hrt_jax.inference.new_classes import embed_classes
from hrt_jax.inference.predict import Prediction, predict
from hrt_jax.inference.trained_run import TrainedRun
from hrt_jax.inference.traits import Trait
from hrt_jax.report.explanation_page import write_explanations
from hrt_jax.settings import Setting
from hrt_jax.training.hooks import Epoch, log_to_tensorboard

__all__ = [
    "Epoch",
    "Explanation",
    "InputError",
    "Prediction",
    "Setting",
    "Term",
    "TrainedRun",
    "Trait",
    "add",
    "check",
    "embed_classes",
    "evaluate",
    "explain",
    "export",
    "load_config",
    "log_to_tensorboard",
    "predict",
    "register_backbone",
    "register_data",
    "register_model",
    "register_routing",
    "register_source",
    "retrieve",
    "reuse_freed_memory",
    "sweep",
    "task_from_arrays",
    "task_from_images",
    "train",
    "write_explanations",
]
