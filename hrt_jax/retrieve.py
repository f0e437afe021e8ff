"""Ranks images for a class, a row of attributes or a description, best first."""

import json
from pathlib import Path

from hrt_jax.cli import flags
from hrt_jax.cli.command import Arguments, command
from hrt_jax.errors import InputError, printable
from hrt_jax.io.progress import note


def _parser() -> flags.Parser:
    parser = flags.parser_for_images("retrieve", __doc__)
    add = parser.add_argument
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
    add(
        "--description",
        default="",
        metavar="TEXT",
        help="any sentence, or for other models than the blend one like the run's own",
    )
    add("--top", type=int, default=12, help="how many to show (default: 12; 0 is all)")
    add("--json", action="store_true", help="print one line of JSON for each image")
    add(
        "--grid", type=Path, metavar="PICTURE.png", help="also draw them in one picture"
    )
    return parser


def _attributes(texts: list[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    for text in texts:
        name, has_value, value = text.rpartition("=")
        if not has_value:
            raise InputError(f"--attribute takes NAME=VALUE, not {text!r}.")
        if values.setdefault(name, value) != value:
            raise InputError(
                f"--attribute sets {name} twice. Set it once; commas join its words."
            )
    return values


@command
def main(argv: Arguments) -> None:
    args, overrides = _parser().parse(argv)
    attributes = _attributes(args.attribute)

    from hrt_jax.experiments.retrieve import retrieve
    from hrt_jax.inference.trained_run import TrainedRun

    faults: dict[Path, str] = {}
    rankings = retrieve(
        TrainedRun(args.workdir, flags.typed(overrides)),
        args.images,
        name=args.name,
        classes=args.classes,
        attributes=attributes,
        description=args.description,
        top=args.top,
        grid=args.grid,
        on_fault=faults.__setitem__,
    )
    for query, ranking in rankings.items():
        if not args.json:
            print(printable(query))
        for rank, (path, score) in enumerate(ranking, 1):
            entry = {"query": query, "rank": rank, "image": str(path), "score": score}
            line = printable(f"{rank:>5} {score:>9.3f}  {path}")
            print(json.dumps(entry) if args.json else line)
    for path, fault in faults.items():
        note(printable(f"{path}: {fault}"))
    if faults:
        raise InputError(f"{len(faults):,} of the images could not be ranked.")


if __name__ == "__main__":
    main()
