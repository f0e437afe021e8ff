"""Zero-shot retrieval: which images best fit a class?"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from hrt_jax import queries
from hrt_jax.config import checked
from hrt_jax.data.image_folders import find_images
from hrt_jax.errors import InputError
from hrt_jax.report.picture_grid import MAX_PICTURES, picture_grid
from hrt_jax.semantics.names import match_names
from hrt_jax.semantics.table import read_class_table
from hrt_jax.trained import score_images
from hrt_jax.training.run_folder import RunFolder


def retrieve(
    workdir: str | Path,
    images: Sequence[str | Path],
    *,
    name: str | None = None,
    classes: str | Path | None = None,
    attributes: Mapping[str, str] | None = None,
    description: str = "",
    top: int = 0,
    grid: Path | None = None,
    config: ConfigDict | None = None,
) -> dict[str, list[tuple[Path, float]]]:
    """For each query, the images (files, or those below folders) and their scores.

    The arguments are the retrieve command's. `top=0` keeps all.
    """
    run = RunFolder(Path(workdir).expanduser())
    config = checked(config or run.config())
    run.check_free_for(config)
    semantics = run.semantics()
    if classes:
        table = read_class_table(Path(classes).expanduser())
        titles, vectors = list(table.names), queries.table_vectors(semantics, table)
        if name:
            fix = "Name one of its rows."
            rows = match_names(
                [name], titles, problem=f"{classes} has no class", fix=fix
            )
            titles, vectors = [titles[rows[0]]], vectors[rows]
    elif name:
        titles, vectors = [name], queries.known_class(semantics, name)
    else:
        attributes = attributes or {}
        vectors = queries.described_class(config, semantics, attributes, description)
        said = [*(f"{key}={value}" for key, value in attributes.items()), description]
        titles = [", ".join(filter(None, said))]

    paths = _image_paths(images, grid)
    top = min(top or len(paths), len(paths))
    if grid and top * len(titles) > MAX_PICTURES:
        raise InputError(f"A grid holds at most {MAX_PICTURES} images. Lower --top.")
    scores = score_images(run, config, paths, vectors)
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


def _image_paths(images: Sequence[str | Path], grid: Path | None) -> list[Path]:
    named = (Path(path).expanduser() for path in images)
    found = (find_images(x) if x.is_dir() else [x.absolute()] for x in named)
    paths = list(dict.fromkeys(path for group in found for path in group))
    if grid and grid.exists() and any(x.exists() and grid.samefile(x) for x in paths):
        raise InputError(f"{grid} is one of the images. Name another --grid.")
    return paths
