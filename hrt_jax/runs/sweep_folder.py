"""A sweep's folder: its ranking, and below it an ordinary run folder for each run."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hrt_jax.compute.processes import on_first
from hrt_jax.errors import InputError
from hrt_jax.io.locks import claimed, holds_more_than
from hrt_jax.io.storage import reading, write_json
from hrt_jax.runs.run_folder import RunFolder

Entry = dict[str, Any]
_FIX = "If a sweep of ours wrote it, replace its text by [] and run the sweep again."


class SweepFolder:
    def __init__(self, path: Path):
        self.path = path
        self.plot = path / "sweep.png"
        self.ranking = path / "sweep.json"

    @contextlib.contextmanager
    def claim(self) -> Iterator[None]:
        if self._is_foreign():
            raise InputError(
                f"{self.path} holds files and is not a sweep's folder. "
                "Name a new or empty --workdir."
            )
        with claimed(self.path):
            self.write(self.entries())
            yield

    def _is_foreign(self) -> bool:
        if not self.ranking.exists():
            return holds_more_than(self.path, self.ranking)
        # Other programs write files of this name too.
        with reading(self.ranking, _FIX):
            entries = json.loads(self.ranking.read_bytes())
        return not isinstance(entries, list) or not all(
            isinstance(x, dict) and x.keys() >= {"settings", "workdir"} for x in entries
        )

    def entries(self) -> list[Entry]:
        if not self.ranking.exists():
            return []
        with reading(self.ranking, _FIX):
            return [dict(entry) for entry in json.loads(self.ranking.read_bytes())]

    def winner(self) -> RunFolder | None:
        finals = (self.path / x["final"] for x in self.entries() if "final" in x)
        return next(map(RunFolder, finals), None)

    @on_first
    def write(self, entries: list[Entry]) -> None:
        write_json(self.ranking, entries)


def finished_run(workdir: str | Path) -> RunFolder:
    """The run in `workdir` or, if that is a sweep's folder, its winner."""
    folder = SweepFolder(Path(workdir).expanduser())
    if not folder.ranking.exists():
        return RunFolder(folder.path)
    if not (winner := folder.winner()):
        raise InputError(
            f"The sweep in {folder.path} has no winner yet. Run its command again."
        )
    return winner
