"""Ranks images for a class, a row of attributes or a description, best first."""

import argparse
import json
from pathlib import Path

from hrt_jax.cli import flags
from hrt_jax.cli.command import Arguments, command
from hrt_jax.errors import InputError


def _parser() -> flags.Parser:
    parser = flags.Parser("retrieve", __doc__)
    add = parser.add_argument
    add("--workdir", type=Path, required=True, help="the run folder")
    add("images", type=Path, nargs="+", metavar="IMAGE_OR_FOLDER")
    add("--class", dest="name", help="a class of the run, or of --classes")
    add(
        "--classes",
        type=Path,
        metavar="FILE",
        help="a class table: each row is a query",
    )
    add(
        "--attribute",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="may be repeated; the others are unknown",
    )
    add("--description", default="", metavar="TEXT")
    add("--top", type=int, default=12, help="how many to show (default: 12; 0 is all)")
    add("--json", action="store_true", help="print one line of JSON for each image")
    add(
        "--grid", type=Path, metavar="PICTURE.png", help="also draw them in one picture"
    )
    return parser


def _check(args: argparse.Namespace) -> None:
    if bool(args.name or args.classes) == bool(args.attribute or args.description):
        raise InputError(
            "Say what to look for: --class or --classes, or else --attribute or "
            "--description."
        )
    if bad := [text for text in args.attribute if "=" not in text]:
        raise InputError(f"--attribute takes NAME=VALUE, not {bad[0]!r}.")
    if args.top < 0:
        raise InputError(f"--top is {args.top}, but must not be negative.")
    if args.grid and args.grid.suffix.lower() not in (".png", ".jpg", ".jpeg", ".webp"):
        raise InputError(f"--grid takes a name that ends in .png, not {args.grid}.")


@command
def main(argv: Arguments) -> None:
    args, overrides = _parser().parse(argv)
    _check(args)

    from hrt_jax import retrieval
    from hrt_jax.trained import TrainedRun

    rankings = retrieval.retrieve(
        TrainedRun(args.workdir, flags.typed(overrides)),
        args.images,
        name=args.name,
        classes=args.classes,
        attributes=dict(text.rsplit("=", 1) for text in args.attribute),
        description=args.description,
        top=args.top,
        grid=args.grid,
    )
    for query, ranking in rankings.items():
        if not args.json:
            print(query)
        for rank, (path, score) in enumerate(ranking, 1):
            entry = {"query": query, "rank": rank, "image": str(path), "score": score}
            print(
                json.dumps(entry) if args.json else f"{rank:>5} {score:>9.3f}  {path}"
            )


if __name__ == "__main__":
    main()
