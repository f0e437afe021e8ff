"""Classifies image files, and the images below folders, with a finished run."""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from hrt_jax.cli import flags, predictions
from hrt_jax.cli.command import Arguments, command
from hrt_jax.errors import InputError, printable
from hrt_jax.io.progress import note

if TYPE_CHECKING:
    from hrt_jax.inference.predict import Prediction


def _parser() -> flags.Parser:
    parser = flags.parser_for_images("predict", __doc__)
    add = parser.add_argument
    add(
        "--classes", type=Path, metavar="FILE", help="choose among this table's classes"
    )
    add("--top", type=int, default=3, help="classes to show (default: 3; 0 is all)")
    add("--adapt", action="store_true", help="first fit the classes to these images")
    form = parser.add_mutually_exclusive_group().add_argument
    form("--json", action="store_true", help="print one line of JSON for each image")
    form("--csv", action="store_true", help="print one row for each image")
    add(
        "--explain", type=Path, metavar="PAGE.html", help="also write a page of reasons"
    )
    return parser


def _predictions(
    args: argparse.Namespace, overrides: dict[str, str]
) -> Iterator["Prediction"]:
    from hrt_jax.inference.predict import predict
    from hrt_jax.inference.trained_run import TrainedRun

    run = TrainedRun(args.workdir, flags.typed(overrides))
    if "temperature" not in run.folder.validation():
        cause = (
            "it had too few photos for a trial" if run.blend else "see train.calibrate"
        )
        note(f"This run's probabilities are not calibrated: {cause}")
    if run.known_line is None:
        note('This run cannot say "none of these": no trial has fitted that')
    options = {"classes": args.classes, "top": args.top, "adapt": args.adapt}
    if not args.explain:
        yield from predict(run, args.images, **options)
        return

    from hrt_jax.report.explanation_page import write_explanations

    for prediction in write_explanations(run, args.images, args.explain, **options):
        shown = slice(args.top or None)
        yield prediction._replace(
            classes=prediction.classes[shown],
            probabilities=prediction.probabilities[shown],
        )


@command
def main(argv: Arguments) -> None:
    args, overrides = _parser().parse(argv)
    if args.top < 0:
        raise InputError(f"--top is {args.top}, but must not be negative.")
    faults = 0

    def readable(found: Iterable["Prediction"]) -> Iterator["Prediction"]:
        nonlocal faults
        for prediction in found:
            if prediction.fault:
                faults += 1
                note(printable(f"{prediction.image}: {prediction.fault}"))
            else:
                yield prediction

    form = (
        predictions.as_json
        if args.json
        else predictions.as_csv
        if args.csv
        else predictions.as_table
    )
    for line in form(readable(_predictions(args, overrides))):
        print(line, flush=True)
    if faults:
        raise InputError(f"{faults:,} of the images could not be classified.")


if __name__ == "__main__":
    main()
