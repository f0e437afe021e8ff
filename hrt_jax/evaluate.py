"""Scores a finished run again, from its folder.

Config flags can say where its files have moved to, and change compute settings.
"""

import json
from pathlib import Path

from hrt_jax.cli import flags
from hrt_jax.cli.command import Arguments, command
from hrt_jax.cli.table import results_table


@command
def main(argv: Arguments) -> None:
    parser = flags.Parser("evaluate", __doc__, trains=False)
    parser.add_argument("--workdir", type=Path, required=True, help=flags.RUN_HELP)
    parser.add_argument("--json", action="store_true", help="print JSON, not a table")
    args, overrides = parser.parse(argv)

    from hrt_jax.experiments.evaluate import evaluate
    from hrt_jax.runs.sweep_folder import finished_run

    config = flags.with_overrides(finished_run(args.workdir).config(), overrides)
    results = evaluate(args.workdir, config)
    print(json.dumps(results) if args.json else results_table(results))


if __name__ == "__main__":
    main()
