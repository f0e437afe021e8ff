"""Measures, for runs on CUB, how often attention peaks on the right body part.

It plays on the test images of unseen classes, and prints Markdown.
"""

from pathlib import Path

import numpy as np

from hrt_jax.backbones.images import square_of
from hrt_jax.cli import flags
from hrt_jax.cli.command import Arguments, command
from hrt_jax.cli.table import markdown_table
from hrt_jax.data import load_task
from hrt_jax.errors import InputError
from hrt_jax.features.parts import patch_centres
from hrt_jax.features.supply import supply_for
from hrt_jax.inference.trained_run import TrainedRun
from hrt_jax.training.parts.pointing import Pointing, pointing_game


def play(workdir: Path, overrides: dict[str, str]) -> Pointing:
    run = TrainedRun(workdir, flags.typed(overrides))
    config = run.config
    if (
        config.model.name not in ("hrt", "hrt_plus", "dazle")
        or config.features.regions != "grid"
        or config.data.name != "cub"
        or config.semantics.class_vectors
        or not (task := load_task(config)).parts
    ):
        raise InputError(
            f"{workdir} is not a run with attention for CUB's attributes on patches."
        )
    unseen = task.test[task.is_unseen[task.labels[task.test]]]
    paths = [task.images[index] for index in unseen]
    features = supply_for(config, task, run.folder.recipe()).centre().take(unseen)
    centres = patch_centres(len(features[0].regions))
    best_patches = run.scorer(
        task.class_vectors,
        config.train.batch_size,
        lambda outputs, _: outputs.attention.argmax(axis=-1),
    ).images(run.params, features)
    squares = (square_of(path, config.backbone.crop) for path in paths)
    peaks = (
        np.array(square[:2]) + centres[best] * square[2:]
        for best, square in zip(best_patches, squares, strict=True)
    )
    values = task.class_vectors[task.labels[unseen]]
    return pointing_game(
        peaks, task.parts.locations(paths), values, task.attributes.names
    )


@command
def main(argv: Arguments) -> None:
    parser = flags.Parser("pointing", __doc__)
    parser.prog = "pointing.py"
    parser.add_argument("workdirs", type=Path, nargs="+", metavar="RUN_FOLDER")
    args, overrides = parser.parse(argv)
    rows = [[x.name, *play(x, overrides)] for x in args.workdirs]
    print(markdown_table(["run", *Pointing._fields], rows))


if __name__ == "__main__":
    main()
