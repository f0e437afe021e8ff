"""What a user's function is told after each epoch, and one that feeds TensorBoard."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from hrt_jax.errors import InputError
from hrt_jax.models import Params


class Epoch(NamedTuple):
    workdir: Path
    """The run's folder. In a sweep, each run has its own."""
    fold: int
    """From 1 in the validation trials that come first, and 0 for the run itself."""
    number: int
    """From 1."""
    figures: dict[str, float]
    """The mean `loss` and each term of it. With early stopping, also the `score`."""
    params: Params
    """The weights, as NumPy arrays."""


Hook = Callable[[Epoch], object]


def log_to_tensorboard(epoch: Epoch) -> None:
    """A hook that writes the epoch's figures below `tensorboard/` in the run folder."""
    name = f"fold-{epoch.fold}" if epoch.fold else "final"
    with summary_writer()(str(epoch.workdir / "tensorboard" / name)) as writer:
        for key, value in epoch.figures.items():
            writer.add_scalar(key, value, epoch.number)


def summary_writer() -> type:
    try:
        from tensorboardX import SummaryWriter
    except ImportError as error:
        message = 'TensorBoard logs need an extra: pip install "hrt_jax[tensorboard]"'
        raise InputError(message) from error
    return SummaryWriter
