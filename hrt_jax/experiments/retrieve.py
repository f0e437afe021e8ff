"""Zero-shot retrieval: which images best fit a class?"""

import io
import os
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from hrt_jax.data.image_folders import Images, named_images
from hrt_jax.errors import InputError, printable
from hrt_jax.evaluation.scoring import NOT_FINITE
from hrt_jax.evaluation.tally import across_images
from hrt_jax.features.image_files import UnreadableImages
from hrt_jax.features.inputs import Features
from hrt_jax.inference import new_classes
from hrt_jax.inference.candidates import candidates, described_vector, table_candidates
from hrt_jax.inference.trained_run import TrainedRun
from hrt_jax.io.outputs import require_replaceable, write_output
from hrt_jax.io.progress import note
from hrt_jax.report.picture_grid import MAX_PICTURES, picture_grid
from hrt_jax.semantics.names import match_names

_GRID_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP"}


def _name_fault(image: Path, fault: str) -> None:
    note(printable(f"{image}: {fault}"))


def retrieve(
    run: TrainedRun,
    images: Images,
    *,
    name: str | None = None,
    classes: str | Path | None = None,
    attributes: Mapping[str, str | float] | None = None,
    description: str = "",
    top: int = 0,
    grid: str | Path | None = None,
    on_fault: Callable[[Path, str], None] = _name_fault,
) -> dict[str, list[tuple[Path, float]]]:
    """For each query, the images (files, or those below folders) and their scores.

    The arguments are the retrieve command's. `top=0` keeps all. An image that cannot
    be read is left out, and `on_fault` gets it and the cause.
    """
    if bool(name or classes) == bool(attributes or description):
        raise InputError(
            "Say what to look for: --class or --classes, or else --attribute or "
            "--description."
        )
    if top < 0:
        raise InputError(f"--top is {top}, but must not be negative.")
    grid = Path(os.path.expanduser(grid)) if grid else None
    if grid and grid.suffix.lower() not in _GRID_FORMATS:
        raise InputError(f"--grid takes a name that ends in .png, not {grid}.")

    config, semantics, own = run.config, run.semantics, candidates(run, None)
    if classes:
        found = new_classes.read_classes(config, semantics, classes)
        titles, vectors, *_ = table_candidates(run, found)
        if name:
            fix = "Name one of its rows."
            rows = match_names(
                [name], titles, problem=f"{classes} has no class", fix=fix
            )
            titles, vectors = [titles[rows[0]]], vectors[rows]
    elif name:
        titles, vectors = (
            [name],
            own.vectors[[new_classes.known_class(semantics, name)]],
        )
    else:
        cells = {key: str(value) for key, value in (attributes or {}).items()}
        vectors = described_vector(run, cells, description)
        said = [*(f"{key}={value}" for key, value in cells.items()), description]
        titles = [", ".join(filter(None, said))]

    paths = _image_paths(images, grid)
    top = min(top or len(paths), len(paths))
    if grid and top * len(titles) > MAX_PICTURES:
        raise InputError(f"A grid holds at most {MAX_PICTURES} images. Lower --top.")
    paths, grids = _readable_grids(run, paths, on_fault)
    features = Features(lambda x: run.regions(grids[x]), np.arange(len(grids)))
    vectors = np.concatenate([vectors, own.vectors[~own.is_unseen]])
    scorer = run.scorer(vectors, config.train.batch_size)
    is_seen = np.arange(len(vectors)) >= len(titles)
    scores = np.concatenate(
        [
            across_images(x, is_seen, are_logits=run.model.gives_logits)[:, ~is_seen]
            for x in scorer.batches(run.params, features)
        ]
    )
    if not np.isfinite(scores).all():
        raise InputError(NOT_FINITE)
    rankings = {
        title: [
            (paths[x], float(fit[x])) for x in np.argsort(-fit, kind="stable")[:top]
        ]
        for title, fit in zip(titles, scores.T, strict=True)
    }
    if grid:
        content = io.BytesIO()
        picture_grid(rankings).save(content, _GRID_FORMATS[grid.suffix.lower()])
        write_output(grid, content.getvalue())
    return rankings


def _image_paths(images: Images, grid: Path | None) -> list[Path]:
    paths = list(dict.fromkeys(path.absolute() for path in named_images(images)))
    if grid and grid.exists() and any(x.exists() and grid.samefile(x) for x in paths):
        raise InputError(f"{grid} is one of the images. Name another --grid.")
    if grid:
        require_replaceable(grid)
    return paths


def _readable_grids(
    run: TrainedRun, paths: list[Path], on_fault: Callable[[Path, str], None]
) -> tuple[list[Path], Features]:
    try:
        return paths, run.stored_grids(paths)
    except UnreadableImages as error:
        if not (readable := [path for path in paths if path not in error.faults]):
            raise
        for path, fault in error.faults.items():
            on_fault(path, fault)
    return readable, run.stored_grids(readable)
