"""Extracts the features of a config's data set, or of a folder of images.

It continues where it stopped, and prints the folder that holds the shards.
"""

from pathlib import Path

from hrt_jax.cli import distributed, flags
from hrt_jax.cli.command import Arguments, command
from hrt_jax.config.files import load_config
from hrt_jax.errors import printable


@command
def main(argv: Arguments) -> None:
    parser = flags.Parser("extract", __doc__)
    parser.add_argument(
        "--config", default="cub", help=f"{flags.CONFIG_HELP} (default: cub)"
    )
    parser.add_argument(
        "--images",
        type=Path,
        metavar="FOLDER",
        help="extract every image below this folder, not the config's data set",
    )
    distributed.add_flags(parser)
    args, overrides = parser.parse(argv)
    config = flags.with_overrides(load_config(args.config), overrides)
    distributed.join(args)

    from hrt_jax.experiments.extract import extract

    folder = extract(config, args.images and args.images.expanduser())
    print(printable(str(folder)))


if __name__ == "__main__":
    main()
