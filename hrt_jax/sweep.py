"""Trains a grid of settings together, and ranks them on validation classes.

The winner is then trained on all seen classes, and predict takes the sweep's folder.
The same command continues after an interruption.
"""

from pathlib import Path
from typing import Any

from hrt_jax.cli import distributed, flags
from hrt_jax.cli.command import Arguments, command
from hrt_jax.cli.table import results_table, sweep_table
from hrt_jax.config.files import load_config
from hrt_jax.errors import InputError, printable
from hrt_jax.evaluation.metrics import RANKINGS


@command
def main(argv: Arguments) -> None:
    parser = flags.Parser("sweep", __doc__)
    flags.add_training_flags(parser)
    parser.add_argument(
        "--workdir", type=Path, required=True, help="the sweep's folder"
    )
    parser.add_argument(
        "--grid",
        action="append",
        required=True,
        metavar="FIELD=V1,V2",
        help="a config field and its values; repeat it for every combination",
    )
    parser.add_argument(
        "--rank-by",
        choices=RANKINGS,
        default=RANKINGS[0],
        help="the validation figure that decides (default: %(default)s)",
    )
    distributed.add_flags(parser)
    args, overrides = parser.parse(argv)
    config = flags.with_overrides(load_config(args.config), overrides)
    grid = _grid(args.grid)
    distributed.join(args)

    from hrt_jax.experiments.sweep import sweep
    from hrt_jax.runs.sweep_folder import finished_run

    entries = sweep(
        config,
        args.workdir,
        grid,
        rank_by=args.rank_by,
        on_epoch=flags.epoch_hook(args),
    )
    winner = finished_run(args.workdir)
    print(sweep_table(entries))
    print("\nThe winner, trained on all seen classes")
    print(results_table(winner.results() or {}))
    print(printable(f"Saved in {winner.path}"))


def _grid(texts: list[str]) -> dict[str, list[Any]]:
    grid: dict[str, list[Any]] = {}
    for text in texts:
        name, _, listed = text.partition("=")
        field = name.strip().removeprefix("config.")
        if not (values := [x.strip() for x in listed.split(",") if x.strip()]):
            raise InputError(f"--grid {text} has no values. Write FIELD=V1,V2.")
        grid.setdefault(field, [])
        grid[field] += [flags.typed({field: value})[field] for value in values]
    return grid


if __name__ == "__main__":
    main()
