"""HRT's training step and inference, for a batch, read from shards as in a real run."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.timing import PRODUCT_MULTIPLICATIONS, Row, median_seconds
from hrt_jax.compute.precision import has_fast_bfloat16
from hrt_jax.config import flatten
from hrt_jax.config_files import load_config
from hrt_jax.evaluation.scoring import scorer
from hrt_jax.features import inputs
from hrt_jax.features.image_files import ImageFile
from hrt_jax.features.store import FeatureStore
from hrt_jax.models import MODELS, Classes, Params
from hrt_jax.training import feed
from hrt_jax.training.batches import Batches
from hrt_jax.training.group import Group
from hrt_jax.training.loop import fit
from hrt_jax.training.run_folder import RunFolder

# At CUB's shapes, on two cores, the authors' code took 5.30 s for a step and 1.75 s for
# inference where the reference product took 0.16 s.
AUTHORS = {"training": 33, "inference": 11}
CHANNELS, STEPS = 2048, 4  # Of stored batches.
EPOCHS, EPOCH_STEPS = 2, 12  # The first epoch warms up.


class Shape(NamedTuple):
    batch: int
    patches: int
    attributes: int
    classes: int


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
    trains = path == "training"
    for title, name, precision, own_shapes in (
        ("released, float32", "cub:released", "float32", shapes[:1]),
        ("released", "cub:released", "auto", shapes),
        ("EM", "cub", "auto", shapes if trains else ("CUB", "one")),
    ):
        for shape_name in own_shapes:
            case = Case(name, precision, shape := SHAPES[shape_name])
            columns = shape.attributes + (17 * 128 if name == "cub" else 16)
            count = (1 + trains) * shape.batch * shape.patches * CHANNELS * columns
            yield Row(
                f"{path}, {title}",
                shape_name,
                functools.partial(_train if trains else _infer, case),
                [functools.partial(_torch, case, trains, x) for x in (False, True)],
                count / PRODUCT_MULTIPLICATIONS,
                precision,
                AUTHORS[path] if shape_name == "CUB" else 0,
            )


def _prepare(case: Case, folder: Path) -> Setup:
    shape, rng = case.shape, np.random.default_rng(0)
    changes = {"train.batch_size": shape.batch, "train.epochs": EPOCHS}
    config = load_config(
        case.name, changes | {"compute.matmul_precision": case.precision}
    )
    images = [ImageFile(str(x), str(x)) for x in range(STEPS * shape.batch)]
    regions = (
        rng.random((shape.patches, CHANNELS), np.float32).astype(np.float16)
        for _ in images
    )
    store = FeatureStore(folder, "random", {})
    store.add(images, (inputs.Row(x, x[0]) for x in regions))
    seen = shape.classes * 3 // 4
    vectors = rng.random((shape.classes, shape.attributes), np.float32)
    words = rng.standard_normal((shape.attributes, 300), np.float32)
    labels = rng.integers(seen, size=len(images))
    return Setup(
        Group([config], lambda config: MODELS["hrt"](config, words)),
        Batches(
            [store.select(images)], labels, shape.batch, seed=0, min_steps=EPOCH_STEPS
        ),
        Classes(jnp.asarray(vectors), jnp.arange(shape.classes) >= seen),
    )


def _train(case: Case, folder: Path) -> float:
    feed.RESIDENT_CPU_BYTES = 0  # Real features of these shapes are too many to keep.
    run = RunFolder(folder)
    fit(*_prepare(case, folder), {0: run}, epochs={0: EPOCHS})
    return run.log()[-1]["seconds"] / EPOCH_STEPS


def _infer(case: Case, folder: Path) -> float:
    setup = _prepare(case, folder)
    data = setup.batches.pool, np.asarray(setup.classes.vectors)
    score, weights = (
        scorer(setup.group.config, setup.group.model, *data),
        setup.weights(),
    )
    return median_seconds(lambda: score(weights)) / STEPS


def _torch(case: Case, trains: bool, at_its_best: bool, folder: Path) -> float:
    """Its best is compiled, and in bfloat16 where ours is."""
    import torch

    from benchmarks import torch_hrt

    setup = _prepare(case, folder)
    config, batches = setup.group.config, setup.batches
    device = "cuda" if jax.default_backend() == "gpu" else "cpu"
    weights = {
        name: torch.tensor(np.array(value), device=device, requires_grad=trains)
        for name, value in flatten(setup.weights()).items()
    }
    classes = [torch.tensor(np.array(x), device=device) for x in setup.classes]
    optimizer = torch_hrt.optimizer(config, weights) if trains else None
    compute = torch_hrt.Model(config).loss if trains else torch_hrt.Model(config).scores
    compute = torch.compile(compute) if at_its_best else compute
    rounds = at_its_best and case.precision == "auto" and has_fast_bfloat16()

    def two_batches() -> None:
        for (regions, *_), labels in map(batches.read, batches.rows(1)[:2]):
            batch = (torch.from_numpy(x).to(device) for x in (regions, labels))
            with torch.autocast(device, torch.bfloat16, rounds):
                result = compute(weights, *batch, *classes)
            if optimizer:
                optimizer.zero_grad()
                result.backward()
                optimizer.step()
        result.cpu()

    return median_seconds(two_batches, budget=1) / 2
