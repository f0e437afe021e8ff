"""Writes a finished run as one ONNX file, which classifies images without JAX."""

from pathlib import Path

from hrt_jax.cli import flags
from hrt_jax.cli.command import Arguments, command
from hrt_jax.errors import printable


@command
def main(argv: Arguments) -> None:
    parser = flags.Parser("export", __doc__, trains=False)
    add = parser.add_argument
    add("--workdir", type=Path, required=True, help=flags.RUN_HELP)
    add("path", type=Path, metavar="MODEL.onnx", help="the file to write")
    add(
        "--classes", type=Path, metavar="FILE", help="choose among this table's classes"
    )
    args, overrides = parser.parse(argv)

    from hrt_jax.experiments.export.export import export
    from hrt_jax.inference.trained_run import TrainedRun

    run = TrainedRun(args.workdir, flags.typed(overrides))
    path = export(run, args.path, args.classes)
    print(printable(f"Wrote {path} ({path.stat().st_size / 1e6:,.1f} MB)."))


if __name__ == "__main__":
    main()
