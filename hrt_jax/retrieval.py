"""Zero-shot retrieval: which images best fit a class?"""

import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from hrt_jax import queries
from hrt_jax.data.image_folders import Images, named_images
from hrt_jax.errors import InputError
from hrt_jax.evaluation.scoring import across_images, fault_in, scorer
from hrt_jax.features.inputs import Features
from hrt_jax.report.picture_grid import MAX_PICTURES, picture_grid
from hrt_jax.semantics.names import match_names
from hrt_jax.trained import TrainedRun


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
) -> dict[str, list[tuple[Path, float]]]:
    """For each query, the images (files, or those below folders) and their scores.

    The arguments are the retrieve command's. `top=0` keeps all.
    """
    if bool(name or classes) == bool(attributes or description):
        raise InputError(
            "Say what to look for: --class or --classes, or else --attribute or "
            "--description."
        )
    if top < 0:
        raise InputError(f"--top is {top}, but must not be negative.")
    grid = Path(os.path.expanduser(grid)) if grid else None
    if grid and grid.suffix.lower() not in (".png", ".jpg", ".jpeg", ".webp"):
        raise InputError(f"--grid takes a name that ends in .png, not {grid}.")

    config, semantics = run.config, run.semantics
    if classes:
        table, vectors = queries.read_classes(config, semantics, classes)
        titles = list(table.names)
        if name:
            fix = "Name one of its rows."
            rows = match_names(
                [name], titles, problem=f"{classes} has no class", fix=fix
            )
            titles, vectors = [titles[rows[0]]], vectors[rows]
    elif name:
        titles, vectors = [name], queries.known_class(semantics, name)
    else:
        cells = {key: str(value) for key, value in (attributes or {}).items()}
        vectors = queries.described_class(config, semantics, cells, description)
        said = [*(f"{key}={value}" for key, value in cells.items()), description]
        titles = [", ".join(filter(None, said))]

    paths = _image_paths(images, grid)
    top = min(top or len(paths), len(paths))
    if grid and top * len(titles) > MAX_PICTURES:
        raise InputError(f"A grid holds at most {MAX_PICTURES} images. Lower --top.")
    grids = run.stored_grids(paths)
    features = Features(lambda x: run.regions(grids[x]), np.arange(len(grids)))
    seen = semantics["class_vectors"][~semantics["is_unseen"]]
    vectors = run.normalized(np.concatenate([vectors, seen]))
    scores = scorer(config, run.model, features, vectors)(run.params)
    if fault := fault_in(scores):
        raise InputError(fault)
    is_seen = np.arange(len(vectors)) >= len(titles)
    scores = across_images(run.model, scores, is_seen)[:, ~is_seen]
    rankings = {
        title: [
            (paths[x], float(own[x])) for x in np.argsort(-own, kind="stable")[:top]
        ]
        for title, own in zip(titles, scores.T, strict=True)
    }
    if grid:
        grid.parent.mkdir(parents=True, exist_ok=True)
        picture_grid(rankings).save(grid)
    return rankings


def _image_paths(images: Images, grid: Path | None) -> list[Path]:
    paths = list(dict.fromkeys(path.absolute() for path in named_images(images)))
    if grid and grid.exists() and any(x.exists() and grid.samefile(x) for x in paths):
        raise InputError(f"{grid} is one of the images. Name another --grid.")
    return paths
