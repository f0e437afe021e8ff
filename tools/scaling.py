"""Shows how time and memory grow with the number of images in a user's folder.

It draws tiny images, and runs the whole train command on them with the demo's backbone,
so that what grows with the count is all there is to see. Run it on an idle machine.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

CUB_IMAGES, SIDE = 11_788, 32


def write_folder(root: Path, num_images: int, num_classes: int, columns: int) -> None:
    rng = np.random.default_rng(0)
    vectors = rng.random((num_classes, columns))
    patterns = rng.normal(0, 160 / columns**0.5, (columns, SIDE * SIDE * 3))
    looks = (vectors - 0.5) @ patterns + 128
    lines = [",".join(["class,split", *(f"a{x}" for x in range(columns))])]
    for label, vector in enumerate(vectors):
        split = "seen" if label % 4 else "unseen"
        lines.append(",".join([f"c{label}", split, *map(str, vector)]))
        (root / f"images/c{label}").mkdir(parents=True)
    (root / "classes.csv").write_text("\n".join(lines))
    for number in range(num_images):
        label = number % num_classes
        pixels = rng.normal(looks[label], 20).clip(0, 255).reshape(SIDE, SIDE, 3)
        path = root / f"images/c{label}/{number}.jpg"
        Image.fromarray(pixels.astype(np.uint8)).save(path)


def train(folder: Path, workdir: str, config: str) -> tuple[float, float]:
    """Returns the command's seconds and its peak memory in GB."""
    flags = {
        "data.root": folder / "data",
        "backbone.name": "random-filters",
        "backbone.image_size": SIDE,
        "train.epochs": 1,
    }
    if config == "custom":
        flags["image_text.name"] = ""  # Its towers would take all the time.
    command = [sys.executable, "-m", "hrt_jax.train", f"--config={config}"]
    command += [f"--workdir={folder / workdir}"]
    command += [f"--config.{field}={value}" for field, value in flags.items()]
    environment = os.environ | {"HRT_JAX_CACHE": str(folder / "cache")}
    start = time.perf_counter()
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit((folder / "log").read_text())
    unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - start, usage.ru_maxrss * unit / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--times", type=float, nargs="+", default=[1, 3, 10], help="CUB's image count"
    )
    parser.add_argument("--classes", type=int, default=200)
    parser.add_argument("--attributes", type=int, default=16)
    parser.add_argument("--config", default="custom", help="or custom:hrt_plus")
    args = parser.parse_args()
    print(f"{'images':>8}{'first run':>11}{'GB':>6}{'cached run':>12}{'GB':>6}")
    for times in args.times:
        with tempfile.TemporaryDirectory() as folder:
            count = round(times * CUB_IMAGES)
            write_folder(Path(folder, "data"), count, args.classes, args.attributes)
            first = train(Path(folder), "first", args.config)
            again = train(Path(folder), "again", args.config)
        print(
            f"{count:>8}{first[0]:>9.0f} s{first[1]:>6.2f}"
            f"{again[0]:>10.0f} s{again[1]:>6.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
