"""The features of those images that can be read. The others are named."""

from collections.abc import Callable
from pathlib import Path

from hrt_jax.backbones.pictures import Picture
from hrt_jax.errors import printable
from hrt_jax.features.image_files import UnreadableImages
from hrt_jax.features.inputs import Features
from hrt_jax.inference.trained_run import TrainedRun
from hrt_jax.io.progress import note

OnFault = Callable[[Picture, str], None]
"""Gets an image that cannot be read, and the cause."""


def name_fault(image: Picture, fault: str) -> None:
    note(printable(f"{image if isinstance(image, Path) else 'An image'}: {fault}"))


def readable_grids(
    run: TrainedRun, paths: list[Path], on_fault: OnFault, *, are_all: bool = True
) -> tuple[list[Path], Features]:
    """Raises if none can be read, and these are all the images that there are."""
    try:
        return paths, run.stored_grids(paths)
    except UnreadableImages as error:
        readable = [path for path in paths if path not in error.faults]
        if are_all and not readable:
            raise
        for path, fault in error.faults.items():
            on_fault(path, fault)
    return readable, run.stored_grids(readable)
