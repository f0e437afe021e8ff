import contextlib
import functools
import os
from unittest import mock

import jax
import pytest
import shapes

from hrt_jax.backbones.backbone import BACKBONES
from hrt_jax.config.files import load_config
from hrt_jax.data import SOURCES
from hrt_jax.models import MODELS
from hrt_jax.models.blend import sources
from hrt_jax.models.hrt.routings import ROUTINGS

jax.config.update("jax_numpy_rank_promotion", "raise")
jax.config.update("jax_default_matmul_precision", "float32")  # GPUs default to less.


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    os.environ["HRT_JAX_CACHE"] = str(cache)
    # Many tests compile the same small step.
    jax.config.update("jax_compilation_cache_dir", str(cache / "compiled"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.3)


@pytest.fixture
def forget_registered():
    with contextlib.ExitStack() as stack:
        for registry in (
            MODELS,
            SOURCES,
            sources.BLEND_SOURCES,
            BACKBONES,
            *ROUTINGS.values(),
        ):
            stack.enter_context(mock.patch.dict(registry))
        yield


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(scope="session")
def config_of():
    return lambda name, variant="": load_config(f"{name}:{variant}")


@pytest.fixture(scope="session")
def shapes_root(tmp_path_factory):
    return shapes.write(tmp_path_factory.mktemp("shapes"))


@pytest.fixture(scope="session")
def run_of(shapes_root, tmp_path_factory):
    """From a model's name to its finished run folder, on `shapes_root`."""
    return functools.cache(
        lambda model: shapes.train(model, shapes_root, tmp_path_factory.mktemp(model))
    )
