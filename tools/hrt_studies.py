"""Repeats the HRT paper's Table II, Table III or Figure 3 on CUB, as Markdown.

Each row is a short run of configs/cub.py on 7x7 features, in its own folder, so a
command continues where it stopped and the studies share their runs.
--config.FIELD=VALUE applies to every run.
"""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from hrt_jax import api
from hrt_jax.cli import flags
from hrt_jax.cli.command import Arguments, command
from hrt_jax.cli.table import markdown_table
from hrt_jax.config.base import as_recipe
from hrt_jax.config.files import load_config
from hrt_jax.io.outputs import write_output
from hrt_jax.settings import flatten

Changes = Mapping[str, Any]

SHORT = {"backbone.last_stride": 2, "train.epochs": 2, "train.calibrate": False}
SEEDS = 3  # For the whole model, which is a row of each study.
COLUMNS = {
    "zsl_top1": "T1",
    "gzsl_unseen": "U",
    "gzsl_seen": "S",
    "gzsl_h": "H",
    "ausuc": "AUSUC",
}
COUNTS = range(1, 6)

NO_REGRESSION = {"loss.weights.regression": 0.0}
NO_CALIBRATION = {
    "loss.weights.calibration": 0.0,
    "gamma.seen": 0.0,
    "gamma.unseen": 0.0,
}
CROSS_ENTROPY = NO_REGRESSION | NO_CALIBRATION
# It takes the place of patch routing, and so its rate and decay.
CONVOLUTION = {
    "model.encoder": "convolution",
    "train.rate_scales.convolution": 0.2,
    "train.decay_scales.convolution": 0.0,
}
STUDIES: dict[str, dict[str, Changes]] = {
    "table2": {
        "convolutions, no regression": CONVOLUTION | NO_REGRESSION,
        "capsules, no regression": NO_REGRESSION,
        "capsules": {},
    },
    "table3": {
        "neither attention nor gates": CROSS_ENTROPY
        | {"model.encoder": "none", "model.gates": False},
        "+ encoder": CROSS_ENTROPY | {"model.gates": False},
        "+ decoder's gates": CROSS_ENTROPY,
        "+ calibration": NO_REGRESSION,
        "+ regression": {},
    },
    "figure3": {
        f"EM {em}, inverted {inverted}": {
            "model.em_iterations": em,
            "model.inverted_iterations": inverted,
        }
        for em, inverted in [*((1, x) for x in COUNTS), *((x, 2) for x in COUNTS)]
    },
}


def plot_iterations(
    scores: Mapping[str, np.ndarray], whole: np.ndarray, path: Path
) -> None:
    """`whole` has the figures of each seed, whose range is drawn as a bar."""
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    panels = {
        "Inverted routing passes, with 1 EM iteration": "EM 1, inverted {}",
        "EM iterations, with 2 inverted passes": "EM {}, inverted 2",
    }
    all_axes = figure.subplots(1, 2, sharey=True)
    for axes, (title, row) in zip(all_axes, panels.items(), strict=True):
        lines = np.array([scores[row.format(count)][:4] for count in COUNTS])
        axes.plot(COUNTS, lines, "o-", label=list(COLUMNS.values())[:4])
        axes.set(xlabel=title, xticks=COUNTS)
        axes.grid(alpha=0.3)
    ends = whole.min(axis=0)[:4], whole.max(axis=0)[:4]
    all_axes[1].vlines([5.15] * 4, *ends, "black", label=f"{SEEDS} seeds")
    all_axes[0].set(ylabel="Accuracy (%)")
    all_axes[1].legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    figure.savefig(content := io.BytesIO(), format="png", dpi=110)
    write_output(path, content.getvalue())


@command
def main(argv: Arguments) -> None:
    parser = flags.Parser("hrt_studies", __doc__)
    parser.prog = "hrt_studies.py"
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("--workdir", type=Path, default=Path("runs/hrt-studies"))
    args, overrides = parser.parse(argv)

    def run(changes: Changes) -> np.ndarray:
        config = load_config("cub")
        config.update_from_flattened_dict(SHORT)
        usual = flatten(flags.with_overrides(as_recipe(config), overrides))
        config.update_from_flattened_dict(changes)
        name = ",".join(
            f"{'.'.join(field.split('.')[-2:])}={value}"
            for field, value in changes.items()
            if value != usual[field]
        )
        results = api.train(config, args.workdir / (name or "whole"))
        return np.array([results[key] for key in COLUMNS], float)

    scores = {title: run(changes) for title, changes in STUDIES[args.study].items()}
    whole = np.array([run({"seed": seed}) for seed in range(SEEDS)])
    rows = [[title, *figures] for title, figures in scores.items()]
    rows.append(
        [
            f"the last row over {SEEDS} seeds",
            *(f"{x.min():.1f} to {x.max():.1f}" for x in whole.T),
        ]
    )
    print(markdown_table(["", *COLUMNS.values()], rows))
    if args.study == "figure3":
        plot_iterations(scores, whole, path := args.workdir / "figure3.png")
        print(f"\nThe plot is in {path}")


if __name__ == "__main__":
    main()
