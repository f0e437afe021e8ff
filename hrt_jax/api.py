"""The library in one import: `from hrt_jax import api`. docs/api.md has examples."""

from hrt_jax.compute.allocator import reuse_freed_memory
from hrt_jax.config_files import load_config
from hrt_jax.data.arrays import task_from_arrays
from hrt_jax.errors import InputError
from hrt_jax.experiment import embed_classes, evaluate, train
from hrt_jax.explanation import Explanation, Term, explain
from hrt_jax.prediction import Prediction, predict
from hrt_jax.report.explanation_page import write_explanations
from hrt_jax.retrieval import retrieve
from hrt_jax.sweeping import sweep
from hrt_jax.trained import TrainedRun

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
