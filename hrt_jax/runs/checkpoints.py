"""The training state after each epoch, kept with Orbax."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from hrt_jax.io.quiet import without_absl_logs
from hrt_jax.io.storage import reading, writing


@dataclasses.dataclass(frozen=True)
class Checkpoints:
    """Holds the last two epochs, so that one remains if the other is damaged."""

    folder: Path

    @without_absl_logs()
    def last_epoch(self) -> int:
        """The last epoch that was saved, or 0 if none was."""
        if not self.folder.exists():
            return 0
        with self._manager(read_only=True) as manager:
            return manager.latest_step() or 0

    @without_absl_logs()
    def save(self, epoch: int, state: Mapping[str, Any]) -> None:
        # Orbax's storage library reports a full disk as a ValueError.
        faults = writing(self.folder / str(epoch), (OSError, ValueError))
        with faults, self._manager(read_only=False) as manager:
            items = {x: ocp.args.StandardSave(y) for x, y in state.items()}
            manager.save(epoch, args=ocp.args.Composite(**items))

    @without_absl_logs()
    def restore(self, name: str, like: Any = None) -> Any:
        """One field of the last saved state. Unless it is all dicts, give `like`."""
        epoch = self.last_epoch()
        path = self.folder.absolute() / str(epoch) / name
        fix = "Delete that folder and results.json, and run train again to redo it."
        with reading(path.parent, fix), ocp.StandardCheckpointer() as reader:
            if like is None:
                like = reader.metadata(path).item_metadata.tree
            # As NumPy arrays, whichever devices wrote them.
            like = jax.tree.map(lambda x: np.empty(x.shape, x.dtype), like)
            return reader.restore(path, like)

    @contextlib.contextmanager
    def _manager(self, *, read_only: bool) -> Iterator[ocp.CheckpointManager]:
        options = ocp.CheckpointManagerOptions(
            max_to_keep=None if read_only else 2,
            read_only=read_only,
            create=not read_only,
            cleanup_tmp_directories=not read_only,
            enable_async_checkpointing=False,
        )
        with ocp.CheckpointManager(self.folder.absolute(), options=options) as manager:
            yield manager
