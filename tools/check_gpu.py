"""Runs the numerical tests and a short benchmark, and writes one file of figures.

It needs no network and no data, and ends within its time limit. It also runs on a CPU,
which may not reach the last rows. The exit status is 1 if a test or a row failed.
"""

import argparse
import importlib.metadata
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
from benchmarks import cpu_choices, extraction, kernels, models
from benchmarks.table import Table
from benchmarks.timing import Row, on_cpu

from hrt_jax.compute.precision import has_fast_bfloat16
from hrt_jax.errors import InputError
from hrt_jax.io.outputs import require_replaceable, write_output

TESTS = (
    *("compute/test_accelerator", "compute/test_precision", "experiments/test_demo"),
    *(f"models/test_{x}" for x in ("hrt", "released", "hrt_plus", "s2ga")),
    *("routing/test_em_routing", "routing/test_inverted_routing"),
    *("backbones/test_backbones", "backbones/test_siglip"),
    "experiments/test_blend_runs",
)


def rows() -> Iterator[Row]:
    """Those that matter most come first."""
    for path in ("training", "inference"):
        yield from (models.row(path, x, "CUB") for x in ("released", "EM"))
    yield from (kernels.row(kernel, "CUB") for kernel in kernels.SHAPES)
    resnet, dinov2 = (extraction.row(x, "224px") for x in extraction.BACKBONES)
    yield from (resnet, dinov2)
    if not on_cpu():
        yield from cpu_choices.rows(resnet)
        yield from (models.sweep_row(title, 16) for title in ("EM", "HRT+"))


def machine() -> str:
    installed = {x.name.lower(): x.version for x in importlib.metadata.distributions()}
    versions = (f"{x} {installed.get(x, 'missing')}" for x in ("jax", "torch"))
    device = jax.local_devices()[0].device_kind
    precision = "bfloat16" if has_fast_bfloat16() else "float32"
    return ", ".join([device, f"{os.cpu_count()} cores", precision, *versions])


def run_tests(name: str, deadline: float) -> tuple[bool, str]:
    """Whether one file's tests did not fail, and pytest's summary."""
    command = [sys.executable, "-m", "pytest", "-q", "--tb=line", "-pno:cacheprovider"]
    try:
        done = subprocess.run(
            [*command, f"tests/{name}.py"],
            cwd=Path(__file__).parents[1],
            capture_output=True,
            text=True,
            timeout=max(deadline - time.monotonic(), 0),
        )
    except subprocess.TimeoutExpired:
        return False, f"{name}: out of time"
    lines = (done.stdout or done.stderr).strip().splitlines()
    shown = lines[-30:] if done.returncode else lines[-1:]
    return not done.returncode, f"{name}: " + "\n".join(shown)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("gpu-figures.md"))
    parser.add_argument("--minutes", type=float, default=7.5, help="the time limit")
    args = parser.parse_args()
    start, lines = time.monotonic(), []
    deadline = start + 60 * args.minutes
    require_replaceable(args.out)

    def report(line: str) -> None:
        """The file is whole after each line, in case the machine is taken away."""
        print(line, flush=True)
        lines.append(line)
        write_output(args.out, "\n".join(["```", *lines, "```"]).encode())

    report(machine())
    passed = []
    with ThreadPoolExecutor(min(os.cpu_count() or 1, len(TESTS))) as pool:
        for is_sound, summary in pool.map(lambda x: run_tests(x, deadline), TESTS):
            passed.append(is_sound)
            report(summary)
    table = Table(list(rows()))
    for line in table.lines(deadline):
        report(line)
    for fault in table.faults:
        report(fault)
    report(f"{time.monotonic() - start:.0f} s in all")
    faults = [x for x in table.faults if not x.endswith("out of time")]
    sys.exit(int(bool(faults) or not all(passed)))


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(f"error: {error}")
