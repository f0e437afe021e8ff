"""A training step and inference, for a batch, read from shards as in a real run."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.timing import (
    PRODUCT_MULTIPLICATIONS,
    Row,
    Stopwatch,
    on_cpu,
    stopwatch,
    torch_device,
)
from hrt_jax.compute.precision import has_fast_bfloat16
from hrt_jax.config.files import load_config
from hrt_jax.evaluation.scoring import Scorer
from hrt_jax.features import inputs
from hrt_jax.features.image_files import ImageFile
from hrt_jax.features.store import FeatureStore
from hrt_jax.io.storage import make_folder
from hrt_jax.models import Classes, Params
from hrt_jax.models.records import STATISTICS
from hrt_jax.settings import flatten
from hrt_jax.training import feed
from hrt_jax.training.batches import Batches
from hrt_jax.training.dispatch import Dispatcher
from hrt_jax.training.group import Group

# At CUB's shapes, on two cores, the authors' code took 5.30 s for a step and 1.75 s for
# inference where the reference product took 0.16 s.
AUTHORS = {"training": 33, "inference": 11}
STEPS = 4  # Of stored batches.
# The config and the precision that each title stands for.
RECIPES = {
    "released, float32": ("cub:released", "float32"),
    "released": ("cub:released", "auto"),
    "EM": ("cub", "auto"),
    "HRT+": ("cub_best", "auto"),
}


class Shape(NamedTuple):
    batch: int
    patches: int
    attributes: int
    classes: int
    channels: int = 2048


SHAPES = {
    "CUB": Shape(50, 196, 312, 200),
    "SUN": Shape(150, 49, 102, 717),
    "AWA2": Shape(80, 49, 85, 50),
    "448px": Shape(20, 784, 312, 200),
    "one": Shape(1, 196, 312, 200),
}


class Case(NamedTuple):
    name: str
    precision: str
    shape: Shape
    runs: int = 1


class Setup(NamedTuple):
    group: Group
    batches: Batches
    classes: Classes

    def weights(self) -> Params:
        example = self.batches.example().inputs, self.classes.vectors
        return jax.jit(self.group.model.init)(jax.random.key(0), *example)


def training_rows() -> Iterator[Row]:
    return _rows("training", ("CUB", "SUN", "AWA2", "448px"))


def inference_rows() -> Iterator[Row]:
    return _rows("inference", tuple(SHAPES))


def _rows(path: str, shapes: tuple[str, ...]) -> Iterator[Row]:
    yield row(path, "released, float32", "CUB")
    yield from (row(path, "released", shape) for shape in shapes)
    with_em = shapes if path == "training" else ("CUB", "one")
    yield from (row(path, "EM", shape) for shape in with_em)


def row(path: str, title: str, shape_name: str) -> Row:
    trains, case = path == "training", Case(*RECIPES[title], SHAPES[shape_name])
    shape = case.shape
    columns = shape.attributes + (17 * 128 if title == "EM" else 16)
    count = (1 + trains) * shape.batch * shape.patches * shape.channels * columns
    return Row(
        f"{path}, {title}",
        shape_name,
        functools.partial(_train if trains else _infer, case),
        [functools.partial(_torch, case, trains, x) for x in (False, True)],
        count / PRODUCT_MULTIPLICATIONS,
        case.precision,
        AUTHORS[path] if shape_name == "CUB" else 0,
    )


def sweep_row(title: str, runs: int) -> Row:
    """One run's share of a step of `runs` together, against a step of its own."""
    shape = SHAPES["CUB"]
    if title == "HRT+":  # On DINOv2-S.
        shape = shape._replace(patches=256, channels=384)
    together, alone = (
        functools.partial(_train, Case(*RECIPES[title], shape, x)) for x in (runs, 1)
    )
    return Row(
        f"swept step, {title}", f"{runs}runs", together, [alone], needs_torch=False
    )


def _prepare(case: Case, folder: Path) -> Setup:
    shape, rng = case.shape, np.random.default_rng(0)
    changes = {
        "train.batch_size": shape.batch,
        "compute.matmul_precision": case.precision,
    }
    configs = [
        load_config(case.name, changes | {"train.learning_rate": 1e-4 / (1 + run)})
        for run in range(case.runs)
    ]
    images = [ImageFile(str(x), str(x)) for x in range(STEPS * shape.batch)]
    regions = (
        rng.random((shape.patches, shape.channels), np.float32).astype(np.float16)
        for _ in images
    )
    store = FeatureStore(make_folder(folder / "features"), "random", {})
    store.add(images, (inputs.Row(x, x[0]) for x in regions))
    seen = shape.classes * 3 // 4
    vectors = rng.random((shape.classes, shape.attributes), np.float32)
    words = rng.standard_normal((shape.attributes, 300), np.float32)
    labels = rng.integers(seen, size=len(images))
    steps = 6 if on_cpu() else 64 // case.runs
    return Setup(
        Group(configs, words),
        Batches([store.select(images)], labels, shape.batch, seed=0, min_steps=steps),
        Classes(jnp.asarray(vectors), jnp.arange(shape.classes) >= seen),
    )


def _train(case: Case, folder: Path) -> Stopwatch:
    feed.RESIDENT_CPU_BYTES = 0  # Real features of these shapes are too many to keep.
    group, batches, classes = _prepare(case, folder)
    dispatcher = Dispatcher(group, classes, batches.steps_per_epoch)
    state = dispatcher.initial_state(0, batches.example())
    if measure := group.model.statistics:
        data = batches.pool, batches.labels, np.asarray(classes.vectors)
        state.params[STATISTICS] = measure(*data)
    blocks = feed.Feed(batches, case.runs)
    dispatcher.compile(state, blocks.example())
    dispatcher.start([state] * case.runs)

    def epoch() -> None:
        for _, block in blocks.epoch(1):
            jax.device_get(dispatcher.advance(range(case.runs), block))

    return stopwatch(epoch, per=batches.steps_per_epoch * case.runs)


def _infer(case: Case, folder: Path) -> Stopwatch:
    setup = _prepare(case, folder)
    vectors, weights = np.asarray(setup.classes.vectors), setup.weights()
    scorer = Scorer(setup.group.model, vectors, case.shape.batch, case.precision)
    pool = setup.batches.pool
    return stopwatch(lambda: list(scorer.batches(weights, pool)), per=STEPS)


def _torch(case: Case, trains: bool, at_its_best: bool, folder: Path) -> Stopwatch:
    """Its best is compiled, and in bfloat16 where ours is. It trains on features
    that stay on the GPU, as ours does."""
    import torch

    from benchmarks import torch_hrt

    setup = _prepare(case, folder)
    config, batches = setup.group.config, setup.batches
    device = torch_device()
    weights = {
        name: torch.tensor(np.array(value), device=device, requires_grad=trains)
        for name, value in flatten(setup.weights()).items()
    }
    classes = [torch.tensor(np.array(x), device=device) for x in setup.classes]
    optimizer = torch_hrt.optimizer(config, weights) if trains else None
    compute = torch_hrt.Model(config).loss if trains else torch_hrt.Model(config).scores
    compute = torch.compile(compute) if at_its_best else compute
    rounds = at_its_best and case.precision == "auto" and has_fast_bfloat16()

    def read(rows: np.ndarray) -> list[torch.Tensor]:
        (regions, *_), labels = batches.read(rows)
        return [torch.from_numpy(x).to(device) for x in (regions, labels)]

    steps = batches.rows(1)[: 2 if on_cpu() else STEPS]
    resident = [*map(read, steps)] * 4 if trains and not on_cpu() else []

    def some_batches() -> None:
        for batch in resident or map(read, steps):
            with torch.autocast(device, torch.bfloat16, rounds):
                result = compute(weights, *batch, *classes)
            if optimizer:
                optimizer.zero_grad()
                result.backward()
                optimizer.step()
        result.cpu()

    return stopwatch(some_batches, per=len(resident or steps))
