"""Adds classes or photos to a finished run, into a new run folder.

It needs none of the first training images, and leaves the run as it is.
"""

from pathlib import Path

from hrt_jax.cli import flags
from hrt_jax.cli.command import Arguments, command
from hrt_jax.errors import listing, printable


@command
def main(argv: Arguments) -> None:
    parser = flags.Parser("add", __doc__, trains=False)
    flag = parser.add_argument
    flag("--workdir", type=Path, required=True, help=flags.RUN_HELP)
    flag("--out", type=Path, required=True, metavar="NEW_RUN", help="a new folder")
    flag("--classes", type=Path, metavar="FILE", help="rows of new or changed classes")
    flag("--images", type=Path, metavar="FOLDER", help="photos, as FOLDER/CLASS/*.jpg")
    args, overrides = parser.parse(argv)

    from hrt_jax.experiments.add.add import add
    from hrt_jax.inference.trained_run import TrainedRun

    run = TrainedRun(args.workdir, flags.typed(overrides))
    grown = add(run, args.out, classes=args.classes, images=args.images)
    added = grown.folder.additions()[-1]
    lines = {
        "New classes": listing(added["new_classes"]),
        "Changed rows": listing(added["changed_classes"]),
        "Photos": listing(f"{x} ({y:,})" for x, y in added["photos"].items()),
        "Photos moved here from another class": added["moved_photos"],
    }
    for title, said in lines.items():
        if said:
            print(printable(f"{title}: {said}"))
    print(printable(f"Saved in {args.out}, with {len(grown.class_names):,} classes"))


if __name__ == "__main__":
    main()
