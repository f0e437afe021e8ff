"""Compares HRT+ with the closed form on small folders drawn from CUB.

The folders hold training images of CUB's seen classes alone. It prints Markdown, and
continues where it stopped. --config.FIELD=VALUE applies to every run.
"""

import csv
from pathlib import Path

import numpy as np

from hrt_jax import api
from hrt_jax.cli import flags
from hrt_jax.cli.command import Arguments, command
from hrt_jax.cli.table import markdown_table
from hrt_jax.config.base import checked
from hrt_jax.data import Task, load_task

SIZES = ("seen", "unseen", "images a seen class", "attributes")
DRAWS = [(6, 4, 30, 312), (15, 10, 10, 312), (40, 20, 20, 20), (100, 50, 5, 312)]
CONFIGS = {"HRT+": "custom:hrt_plus", "closed form": "custom:closed_form"}


def write_folder(cub: Task, sizes: tuple[int, ...], root: Path, seed: int) -> None:
    seen, unseen, images, attributes = sizes
    rng = np.random.default_rng([seed, *sizes])
    labels = rng.permutation(np.flatnonzero(~cub.is_unseen))[: seen + unseen]
    columns = rng.permutation(len(cub.attributes.names))[:attributes]
    rows = [["class", "split", *(cub.attributes.names[x] for x in columns)]]
    for number, label in enumerate(labels):
        name, is_seen = cub.class_names[label], number < seen
        split = "seen" if is_seen else "unseen"
        rows.append([name, split, *cub.class_vectors[label, columns]])
        (folder := root / "images" / name).mkdir(parents=True, exist_ok=True)
        own = rng.permutation(cub.train[cub.labels[cub.train] == label])
        for index in own[: images if is_seen else None]:
            if not (link := folder / cub.images[index].name).exists():
                link.symlink_to(cub.images[index])
    if not (table := root / "classes.csv").exists():
        with table.open("w", newline="") as file:
            csv.writer(file).writerows(rows)


@command
def main(argv: Arguments) -> None:
    parser = flags.Parser("subsets", __doc__)
    parser.prog = "subsets.py"
    parser.add_argument("--workdir", type=Path, default=Path("runs/subsets"))
    args, overrides = parser.parse(argv)
    changes = flags.typed(overrides)
    config = checked(api.load_config("cub_best", changes))
    cub, rows = load_task(config), []
    for sizes in DRAWS:
        folder = args.workdir / "-".join(map(str, sizes))
        write_folder(cub, sizes, folder / "data", config.data.seed)
        own = changes | {"data.root": folder / "data"}
        results = [
            api.train(api.load_config(name, own), folder / title)
            for title, name in CONFIGS.items()
        ]
        rows.append([*sizes, *(x[y] for y in ("zsl_top1", "gzsl_h") for x in results)])
    rows.append(["mean", "", "", "", *np.mean(rows, axis=0)[len(SIZES) :]])
    figures = [f"{x}, {title}" for x in ("T1", "H") for title in CONFIGS]
    print(markdown_table([*SIZES, *figures], rows))


if __name__ == "__main__":
    main()
