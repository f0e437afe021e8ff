"""Zero-shot retrieval: which images best fit a class?"""

import io
import itertools
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from hrt_jax.backbones.pictures import Picture
from hrt_jax.data.image_folders import Images, named_images
from hrt_jax.errors import InputError
from hrt_jax.evaluation.scoring import NOT_FINITE
from hrt_jax.evaluation.tally import Scores, across_images
from hrt_jax.experiments.readable import OnFault, name_fault, readable_grids
from hrt_jax.features.inputs import Features
from hrt_jax.inference import new_classes
from hrt_jax.inference.candidates import candidates, described_vector, table_candidates
from hrt_jax.inference.trained_run import TrainedRun
from hrt_jax.io.outputs import require_replaceable, write_output
from hrt_jax.report.picture_grid import MAX_PICTURES, picture_grid
from hrt_jax.semantics.names import match_names

_GRID_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP"}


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
    on_fault: OnFault = name_fault,
) -> dict[str, list[tuple[Picture, float]]]:
    """For each query, the images, as `predict` takes them, and their scores.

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

    given = named_images(images)
    paths = _image_paths(given, grid)
    in_memory = [x for x in given if not isinstance(x, Path)]
    count = len(paths) + len(in_memory)
    if grid and min(top or count, count) * len(titles) > MAX_PICTURES:
        raise InputError(f"A grid holds at most {MAX_PICTURES} images. Lower --top.")
    vectors = np.concatenate([vectors, own.vectors[~own.is_unseen]])
    is_seen = np.arange(len(vectors)) >= len(titles)
    pictures, batches = [], []
    for some, batch in _scores(run, vectors, paths, in_memory, on_fault):
        fits = across_images(batch, is_seen, are_logits=run.model.gives_logits)
        pictures += some
        batches.append(fits[:, ~is_seen])
    if not pictures:
        raise InputError("None of the images can be read.")
    if not np.isfinite(scores := np.concatenate(batches)).all():
        raise InputError(NOT_FINITE)
    rankings = {
        title: [
            (pictures[x], float(fit[x]))
            for x in np.argsort(-fit, kind="stable")[: top or None]
        ]
        for title, fit in zip(titles, scores.T, strict=True)
    }
    if grid:
        content = io.BytesIO()
        picture_grid(rankings, given).save(content, _GRID_FORMATS[grid.suffix.lower()])
        write_output(grid, content.getvalue())
    return rankings


def _image_paths(images: list[Picture], grid: Path | None) -> list[Path]:
    paths = list(dict.fromkeys(x.absolute() for x in images if isinstance(x, Path)))
    if grid and grid.exists() and any(x.exists() and grid.samefile(x) for x in paths):
        raise InputError(f"{grid} is one of the images. Name another --grid.")
    if grid:
        require_replaceable(grid)
    return paths


def _scores(
    run: TrainedRun,
    vectors: np.ndarray,
    paths: list[Path],
    in_memory: list[Picture],
    on_fault: OnFault,
) -> Iterator[tuple[list[Picture], Scores]]:
    """Yields batches of readable images. Only the features of files are stored."""
    if paths:
        paths, grids = readable_grids(run, paths, on_fault, are_all=not in_memory)
        features = Features(lambda x: run.regions(grids[x]), np.arange(len(paths)))
        scorer, waiting = run.scorer(vectors, run.config.train.batch_size), iter(paths)
        for batch in scorer.batches(run.params, features):
            yield list(itertools.islice(waiting, len(batch))), batch
    if in_memory:
        streamed, ahead = itertools.tee(run.stream_grids(in_memory))
        rows = (run.regions(x) for x in ahead if not isinstance(x, str))
        scorer = run.scorer(vectors, run.batch_size(len(in_memory)))
        scores = scorer.images(run.params, rows)
        for picture, grid in zip(in_memory, streamed, strict=True):
            if isinstance(grid, str):
                on_fault(picture, grid)
            else:
                yield [picture], next(scores)[None]
