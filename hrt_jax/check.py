"""Shows how your table and images are read, and names all their faults.

It loads no model. The exit status is 1 if training would stop at a fault.
"""

import json

from hrt_jax.cli import flags
from hrt_jax.cli.command import Arguments, command
from hrt_jax.config.files import load_config
from hrt_jax.errors import InputError


@command
def main(argv: Arguments) -> None:
    parser = flags.Parser("check", __doc__)
    add = parser.add_argument
    add("folder", nargs="?", default="", metavar="FOLDER", help="as for data.root")
    add("--config", default="custom", help=f"{flags.CONFIG_HELP} (default: custom)")
    add(
        "--full",
        action="store_true",
        help="decode every image, and find resized copies",
    )
    add("--json", action="store_true", help="print one JSON object")
    args, overrides = parser.parse(argv)
    config = flags.with_overrides(load_config(args.config), overrides)

    from hrt_jax.cli.check_lines import check_lines
    from hrt_jax.experiments.check import check

    found = check(args.folder, config, full=args.full)
    print(json.dumps(found) if args.json else "\n".join(check_lines(found)), flush=True)
    if count := len(found["faults"]):
        raise InputError(f"{count:,} fault{'s' * (count > 1)} to mend before training.")


if __name__ == "__main__":
    main()
