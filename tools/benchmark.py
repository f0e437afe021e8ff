"""Times HRT's training, loading included, beside PyTorch and the authors' code.

Run it on an idle machine. The PyTorch rows need `pip install torch`. Features are
random, have CUB's shapes by default, and are read from shards as in a real run.
"""

import argparse
import importlib.util
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, wait
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import psutil
from ml_collections import ConfigDict

from hrt_jax.allocator import reuse_freed_memory
from hrt_jax.config import flatten
from hrt_jax.config_files import load_config
from hrt_jax.features.image_files import ImageFile
from hrt_jax.features.inputs import Row
from hrt_jax.features.store import FeatureStore
from hrt_jax.models import MODELS, Classes, Model
from hrt_jax.training.batches import Batches
from hrt_jax.training.loop import fit
from hrt_jax.training.run_folder import RunFolder

# At CUB's shapes on two cores, one step of the authors' code took as long as 33 float32
# products of 6272x2048 by 2048x2176 (5.30 s and 0.16 s).
AUTHORS_STEP_IN_PRODUCTS = 33
CUB_SHAPES = {"batch_size": 50, "patches": 196, "channels": 2048, "attributes": 312}
NUM_CLASSES, NUM_SEEN = 200, 150
Setup = tuple[ConfigDict, Model, Batches, Classes]


def product_seconds() -> float:
    left, right = jnp.ones((6272, 2048)), jnp.ones((2048, 2176))
    multiply = jax.jit(jnp.matmul)
    seconds = []
    for _ in range(6):
        start = time.perf_counter()
        multiply(left, right).block_until_ready()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[1:])


def prepare(args: argparse.Namespace, name: str, folder: Path) -> Setup:
    config = load_config(name)
    config.train.epochs, config.train.batch_size = args.epochs, args.batch_size
    config.compute.chunk_size = args.chunk_size
    rng = np.random.default_rng(0)
    images = [ImageFile(str(x), str(x)) for x in range(args.steps * args.batch_size)]
    store = FeatureStore(folder, "random", {})
    shape = (args.patches, args.channels)
    regions = (rng.random(shape, np.float32).astype(np.float16) for _ in images)
    store.add(images, (Row(x, x[0]) for x in regions))
    labels = rng.integers(NUM_SEEN, size=len(images))
    is_unseen = jnp.arange(NUM_CLASSES) >= NUM_SEEN
    vectors = jnp.asarray(rng.random((NUM_CLASSES, args.attributes), np.float32))
    words = rng.standard_normal((args.attributes, 300), np.float32)
    return (
        config,
        MODELS[config.model.name](config, words),
        Batches([store.select(images)], labels, args.batch_size, seed=0),
        Classes(vectors, is_unseen, jnp.where(is_unseen, 1.0, -0.5)),
    )


def train_jax(setup: Setup, folder: Path) -> list[float]:
    run = RunFolder(folder)
    fit(*setup, run)
    return [entry["seconds"] for entry in run.log()]


def train_torch(setup: Setup, folder: Path) -> list[float]:
    import torch
    import torch_hrt

    config, model, batches, classes = setup
    example = next(batches.epoch(0)).inputs
    params = jax.jit(model.init)(jax.random.key(0), example, classes.vectors)
    weights = {
        name: torch.tensor(np.array(value), requires_grad=True)
        for name, value in flatten(params).items()
    }
    constants = [torch.tensor(np.array(x)) for x in classes]
    options = {
        "lr": config.train.learning_rate,
        "weight_decay": config.train.weight_decay,
    }
    if config.train.optimizer == "adam":
        optimizer = torch.optim.Adam(weights.values(), **options)
    else:
        optimizer = torch.optim.RMSprop(weights.values(), momentum=0.9, **options)
    seconds = []
    for epoch in range(config.train.epochs):
        start = time.perf_counter()
        for inputs, labels in batches.epoch(epoch):
            batch = torch.from_numpy(inputs.regions), torch.from_numpy(labels).long()
            optimizer.zero_grad()
            torch_hrt.loss(config, weights, *batch, *constants).backward()
            optimizer.step()
        seconds.append(time.perf_counter() - start)
    return seconds


def measure(
    train: Callable, args: argparse.Namespace, name: str
) -> tuple[float, float]:
    """Returns the seconds of a step, and of a product timed just after."""
    reuse_freed_memory()  # PyTorch gains from it too.
    with tempfile.TemporaryDirectory() as folder:
        seconds = train(prepare(args, name, Path(folder)), Path(folder))
    # The first epoch warms up.
    return statistics.median(seconds[1:]) / args.steps, product_seconds()


def in_new_process(*arguments: object) -> tuple[float, float, int]:
    """Adds the peak of the process's memory, mapped files apart, to its measures."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        future = pool.submit(measure, *arguments)
        process, peak = psutil.Process(multiprocessing.active_children()[0].pid), 0
        while wait([future], timeout=0.05).not_done:
            memory = process.memory_info()
            peak = max(peak, memory.rss - getattr(memory, "shared", 0))
        return *future.result(), peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (
        CUB_SHAPES | {"chunk_size": 1, "steps": 5, "epochs": 3}
    ).items():
        flag = "--" + name.replace("_", "-")
        parser.add_argument(flag, type=int, default=default, help=f"default: {default}")
    args = parser.parse_args()
    if args.epochs < 2:
        parser.error("--epochs must be at least 2, as the first is not counted")
    trainers = {"hrt_jax": train_jax}
    if importlib.util.find_spec("torch"):
        trainers["PyTorch"] = train_torch
    comparable = CUB_SHAPES.items() <= vars(args).items()

    rows = [("config", "code", "s/step", "s/product", "x authors", "x PyTorch", "GB")]
    for name in ("cub:released", "cub"):
        measures = {
            x: in_new_process(train, args, name) for x, train in trainers.items()
        }
        for code, (step, product, peak) in measures.items():
            authors = AUTHORS_STEP_IN_PRODUCTS * product / step
            peer = measures.get("PyTorch")
            rows.append(
                (
                    name,
                    code,
                    f"{step:.3f}",
                    f"{product:.3f}",
                    f"{authors:.1f}" if comparable else "-",
                    f"{peer[0] / step:.1f}" if peer else "-",
                    f"{peak / 1e9:.2f}",
                )
            )
    for name, code, *figures in rows:
        print(f"{name:<14}{code:<9}" + "".join(f"{x:>11}" for x in figures))


if __name__ == "__main__":
    main()
