"""Short ways to a task, and to a quick run of one."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from hrt_jax import train
from hrt_jax.config import base_config
from hrt_jax.data import load_task
from hrt_jax.io.storage import read_tree
from hrt_jax.runs.run_folder import RunFolder
from hrt_jax.settings import flatten

SMALL = [
    "--config.backbone.name=random-filters",
    "--config.backbone.image_size=16",
    "--config.train.epochs=1",
    "--config.train.calibrate=false",
]


def read(name, root, **fields):
    """A field's name has `__` for its dot."""
    config = base_config()
    config.data.name, config.data.root = name, str(root)
    config.update_from_flattened_dict(
        {x.replace("__", "."): y for x, y in fields.items()}
    )
    return load_task(config)


def real_data():
    if "HRT_JAX_TEST_DATA" not in os.environ:
        pytest.skip("needs the benchmarks' real files")
    return Path(os.environ["HRT_JAX_TEST_DATA"])


def run(workdir, *flags):
    is_hrt = not any(x in flags[0] for x in ("custom", "s2ga"))
    fewer = ["--config.model.primary_capsules=2"] * is_hrt
    train.main([*SMALL, *fewer, f"--workdir={workdir}", *flags])
    return json.loads((workdir / "results.json").read_text())


def weights(workdir):
    return flatten(RunFolder(workdir).checkpoints.restore("params"))


def fails(message):
    return pytest.raises(SystemExit, match=f"(?s)^error: .*{message}")


def assert_same_run(first, second, tolerance=0.0):
    """In its weights, and in each epoch's loss."""
    found, expected = (
        flatten(read_tree(x / "weights.npz", "")) for x in (first, second)
    )
    assert found.keys() == expected.keys()
    for name in expected:
        # Not entry by entry: Adam makes a whole step of a gradient that is rounding.
        error, size = (
            np.sqrt(np.mean(x**2))
            for x in (found[name] - expected[name], expected[name])
        )
        assert error <= tolerance * max(size, 0.1), name
    losses = ([x["loss"] for x in RunFolder(run).log()] for run in (first, second))
    np.testing.assert_allclose(*losses, rtol=tolerance)
