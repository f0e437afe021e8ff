"""`hrt-jax VERB ...` runs `python -m hrt_jax.VERB ...`."""

import argparse
import sys

from hrt_jax import (
    add,
    check,
    evaluate,
    export,
    extract,
    predict,
    retrieve,
    sweep,
    train,
)

VERBS = {
    "check": check,
    "train": train,
    "sweep": sweep,
    "evaluate": evaluate,
    "predict": predict,
    "add": add,
    "retrieve": retrieve,
    "extract": extract,
    "export": export,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        "hrt-jax",
        description="Zero-shot image recognition. Each verb has its own --help.",
        epilog="To try it, with no download: hrt-jax train --config demo",
    )
    verbs = parser.add_subparsers(dest="verb", metavar="VERB", required=True)
    for name, module in VERBS.items():
        verbs.add_parser(name, help=str(module.__doc__).splitlines()[0])
    VERBS[parser.parse_args(sys.argv[1:2]).verb].main(sys.argv[2:])


if __name__ == "__main__":
    main()
