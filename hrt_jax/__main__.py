"""`hrt-jax VERB ...` runs `python -m hrt_jax.VERB ...`."""

import argparse
import sys

from hrt_jax import evaluate, extract, predict, retrieve, sweep, train

VERBS = {
    "train": train.main,
    "sweep": sweep.main,
    "evaluate": evaluate.main,
    "predict": predict.main,
    "retrieve": retrieve.main,
    "extract": extract.main,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        "hrt-jax",
        description="Zero-shot image recognition. Each verb has its own --help.",
    )
    parser.add_argument("verb", choices=VERBS)
    VERBS[parser.parse_args(sys.argv[1:2]).verb](sys.argv[2:])


if __name__ == "__main__":
    main()
