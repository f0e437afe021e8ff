"""Converts a run, checks the result against JAX, and only then writes it."""

import contextlib
import importlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from PIL import Image

from hrt_jax.errors import InputError
from hrt_jax.experiments.export.classifier import classifier
from hrt_jax.inference.candidates import candidates
from hrt_jax.inference.trained_run import TrainedRun
from hrt_jax.io.outputs import require_replaceable, write_output

MAX_BYTES = 2**31 - 2**20  # Protobuf's limit, less room for the metadata.
_TRIAL_IMAGES = 2


def export(
    run: TrainedRun | str | Path, path: str | Path, classes: str | Path | None = None
) -> Path:
    """Writes an ONNX model that gives `predict`'s probabilities, and returns its path.

    `classes` is a class table that takes the place of the run's classes.
    """
    _require_extra()
    from hrt_jax.experiments.export import conversion, model_file

    require_replaceable(path := Path(path).expanduser())
    run = run if isinstance(run, TrainedRun) else TrainedRun(run)
    among = candidates(run, classes)
    towers, classify = classifier(run, among)
    own = {x: model_file.Preparation.of(y.preprocessing) for x, y in towers.items()}
    inputs = model_file.inputs_for(own).items()
    feeds = {name: _pictures(x.side, seed) for seed, (name, x) in enumerate(inputs)}
    trials = list(zip(*(feeds[x] for x in model_file.sources(own)), strict=True))
    results = [classify(*squares) for squares in trials]
    expected = jax.tree.map(lambda *x: np.stack(x), *results)

    with _refusing("does not convert to ONNX"):
        traced = conversion.trace(classify, *trials[0])
        _require_small(sum(x.nbytes for x in traced.consts))
        shapes = {name: x.shape[1:] for name, x in expected.items()}
        model = model_file.assemble(
            conversion.convert(traced), own, shapes, among.names
        )
        content = model.SerializeToString()
    del model  # Each copy is as large as the weights.
    _require_agreement(content, feeds, expected)
    write_output(path, model_file.open_ended(content))
    return path


def _require_extra() -> None:
    try:
        for name in ("onnx", "onnxruntime", "jax2onnx"):
            importlib.import_module(name)
    except ImportError as error:
        message = 'Export needs an extra: pip install "hrt_jax[onnx]"'
        raise InputError(message) from error


def _require_small(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"This run's networks take {size / 2**30:.1f} GiB, and one ONNX file holds "
            "at most 2. Train with a smaller backbone.name or image_text.name."
        )


def _pictures(side: int, seed: int) -> np.ndarray:
    """Random patches of colour, which are more like photos than noise is."""
    cells = np.random.default_rng(seed).integers(0, 256, (_TRIAL_IMAGES, 6, 6, 3), "u1")
    return np.array([Image.fromarray(x).resize((side, side)) for x in cells])


def _require_agreement(
    content: bytes, feeds: Mapping[str, np.ndarray], expected: Mapping[str, Any]
) -> None:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # It raises its errors too.
    with _refusing("converts to a model that onnxruntime cannot run"):
        session = onnxruntime.InferenceSession(
            content, options, providers=["CPUExecutionProvider"]
        )
        outputs = session.run(list(expected), feeds)
    for (name, wanted), found in zip(expected.items(), outputs, strict=True):
        # Relative too, since among many classes every probability may be small.
        slack = np.minimum(0.05 * wanted + 1e-5, 0.005)
        if not ((gaps := np.abs(found - wanted)) <= slack).all():
            raise InputError(
                f"The ONNX model's `{name}` differ from JAX's by {gaps.max():.2g}, so "
                "nothing is written. Use predict for this run."
            )


@contextlib.contextmanager
def _refusing(fault: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Each part of the converter has its own kinds.
        cause = str(error).partition("\n")[0][:200] or type(error).__name__
        raise InputError(
            f"This run {fault} ({cause}), so nothing is written. If its model or "
            "backbone is your own, write that step with other operations."
        ) from error
