"""Scores a finished run: on its test images again, or on a folder of labelled ones.

Config flags can say where its files have moved to, and change compute settings.
"""

import json
from pathlib import Path

from hrt_jax.cli import flags
from hrt_jax.cli.command import Arguments, command
from hrt_jax.cli.table import results_table
from hrt_jax.errors import InputError


def _parser() -> flags.Parser:
    parser = flags.Parser("evaluate", __doc__, trains=False)
    add = parser.add_argument
    add("--workdir", type=Path, required=True, help=flags.RUN_HELP)
    add(
        "folder",
        type=Path,
        nargs="?",
        metavar="FOLDER",
        help="labelled images, as FOLDER/CLASS/*.jpg (default: the run's test images)",
    )
    add(
        "--adapt",
        action="store_true",
        help="first move the classes towards the images, without their labels",
    )
    add(
        "--report",
        type=Path,
        metavar="PAGE.html",
        help="where FOLDER's report goes (default: evaluations/ in the run folder)",
    )
    add("--json", action="store_true", help="print JSON, not a table")
    return parser


@command
def main(argv: Arguments) -> None:
    args, overrides = _parser().parse(argv)

    from hrt_jax.experiments.evaluate import evaluate
    from hrt_jax.runs.sweep_folder import finished_run

    config = flags.with_overrides(finished_run(args.workdir).config(), overrides)
    results = evaluate(
        args.workdir, config, folder=args.folder, adapt=args.adapt, report=args.report
    )
    print(json.dumps(results) if args.json else results_table(results))
    if count := results.get("unreadable_images"):
        raise InputError(f"{count:,} of the images could not be scored.")
    if args.report and not results["report"]:
        raise InputError(f"{args.report} could not be written.")


if __name__ == "__main__":
    main()
