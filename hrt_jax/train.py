"""Downloads, extracts, trains and evaluates: whatever the run folder still lacks."""

from pathlib import Path

from hrt_jax.cli import distributed, flags
from hrt_jax.cli.command import Arguments, command
from hrt_jax.cli.table import results_table
from hrt_jax.config.files import find_config, load_config
from hrt_jax.errors import printable


@command
def main(argv: Arguments) -> None:
    parser = flags.Parser("train", __doc__)
    flags.add_training_flags(parser)
    parser.add_argument(
        "--workdir", type=Path, help="the run folder (default: runs/CONFIG[-VARIANT])"
    )
    distributed.add_flags(parser)
    args, overrides = parser.parse(argv)
    path, variant = find_config(args.config)
    config = flags.with_overrides(load_config(args.config), overrides)
    name = f"{path.stem}-{variant}" if variant else path.stem
    workdir = (args.workdir or Path("runs", name)).expanduser()
    distributed.join(args)

    from hrt_jax.experiments.train import train  # Slow, so a mistyped flag goes first.

    print(results_table(train(config, workdir, on_epoch=flags.epoch_hook(args))))
    print(printable(f"Saved in {workdir}"))


if __name__ == "__main__":
    main()
