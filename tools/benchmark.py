"""Times each path beside its peers and beside its matrix products alone.

Run it on an idle machine. The peers need `pip install torch transformers`, and a C++
compiler for torch.compile. Features and images are random, and have the real shapes.
"""

import argparse
import importlib.util

from benchmarks import extraction, kernels, models, sweeps
from benchmarks.timing import Row, measure

PATHS = {
    "training": models.training_rows,
    "inference": models.inference_rows,
    "kernels": kernels.rows,
    "extraction": extraction.rows,
    "sweep": sweeps.rows,
}
HEADER = ("path", "shape", "ms", "GB", "products", "x authors", "x plain", "x best")


def line(*cells: str) -> str:
    return f"{cells[0]:<32}{cells[1]:<10}" + "".join(f"{x:>10}" for x in cells[2:])


def report(row: Row, has_torch: bool) -> str:
    ours = measure(row.ours, with_products=True)
    peers = [measure(x).seconds for x in row.peers if has_torch or not row.needs_torch]
    product = ours.product_seconds
    ratios = [
        row.authors and row.authors * product["float32"],
        peers and peers[0],
        peers[1:] and min(peers),
    ]
    share = row.products * product[row.precision] / ours.seconds
    return line(
        *(row.path, row.shape, f"{1000 * ours.seconds:.1f}", f"{ours.peak / 1e9:.2f}"),
        f"{share:.0%}" if share else "-",
        *(f"{seconds / ours.seconds:.1f}" if seconds else "-" for seconds in ratios),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--paths", nargs="+", choices=PATHS, default=list(PATHS))
    parser.add_argument("--shapes", nargs="+", help="only these, as the table has them")
    parser.add_argument("--no-torch", action="store_true", help="skip those peers")
    args = parser.parse_args()
    has_torch = bool(importlib.util.find_spec("torch")) and not args.no_torch
    print(line(*HEADER))
    for path in args.paths:
        for row in PATHS[path]():
            if not args.shapes or row.shape in args.shapes:
                print(report(row, has_torch), flush=True)


if __name__ == "__main__":
    main()
