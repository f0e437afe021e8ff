"""The library in one import: `from hrt_jax import api`. docs/api.md has examples."""

from hrt_jax.compute.allocator import reuse_freed_memory
from hrt_jax.config.files import load_config
from hrt_jax.data.arrays import task_from_arrays
from hrt_jax.errors import InputError
from hrt_jax.experiments.retrieve import retrieve
from hrt_jax.experiments.sweep import sweep
from hrt_jax.experiments.train import embed_classes, evaluate, train
from hrt_jax.inference.explain import Explanation, Term, explain
from hrt_jax.inference.predict import Prediction, predict
from hrt_jax.inference.trained_run import TrainedRun
from hrt_jax.report.explanation_page import write_explanations

__all__ = [
    "Explanation",
    "InputError",
    "Prediction",
    "Term",
    "TrainedRun",
    "embed_classes",
    "evaluate",
    "explain",
    "load_config",
    "predict",
    "retrieve",
    "reuse_freed_memory",
    "sweep",
    "task_from_arrays",
    "train",
    "write_explanations",
]
