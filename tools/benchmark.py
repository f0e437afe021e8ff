"""Times each path beside its peers and beside its matrix products alone.

Run it on an idle machine. The peers need `pip install torch transformers`, and a C++
compiler for torch.compile. Features, images and weights are random, and have the real
shapes, so nothing is downloaded.
"""

import argparse
import sys

from benchmarks import extraction, kernels, models, sweeps
from benchmarks.table import Table

PATHS = {
    "training": models.training_rows,
    "inference": models.inference_rows,
    "kernels": kernels.rows,
    "extraction": extraction.rows,
    "sweep": sweeps.rows,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--paths", nargs="+", choices=PATHS, default=list(PATHS))
    parser.add_argument("--shapes", nargs="+", help="only these, as the table has them")
    parser.add_argument("--no-torch", action="store_true", help="skip those peers")
    args = parser.parse_args()
    rows = [row for path in args.paths for row in PATHS[path]()]
    rows = [row for row in rows if not args.shapes or row.shape in args.shapes]
    table = Table(rows, with_torch=not args.no_torch)
    for line in table.lines():
        print(line, flush=True)
    sys.exit("\n".join(table.faults) or None)


if __name__ == "__main__":
    main()
