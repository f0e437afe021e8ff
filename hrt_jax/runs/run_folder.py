"""A run folder: what was trained, on what, its log, checkpoints and results."""

import contextlib
import json
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from ml_collections import ConfigDict

from hrt_jax.compute.processes import on_first
from hrt_jax.config.base import as_recipe, completed
from hrt_jax.config.effective import effective
from hrt_jax.config.fields import is_local
from hrt_jax.errors import InputError, listing
from hrt_jax.evaluation.metrics import Metrics
from hrt_jax.evaluation.probabilities import Calibration, Temperatures
from hrt_jax.io.locks import claimed, holds_more_than
from hrt_jax.io.quiet import without_absl_logs
from hrt_jax.io.storage import (
    atomic_folder,
    atomic_write,
    cache_dir,
    check_format,
    equal_but_for_rounding,
    make_folder,
    read_tree,
    reading,
    write_json,
    write_tree,
)
from hrt_jax.models import BLEND
from hrt_jax.runs.known_photos import KnownPhotos
from hrt_jax.settings import flatten

if TYPE_CHECKING:
    from hrt_jax.runs.checkpoints import Checkpoints

# Earlier formats lack later config fields and files, and split a user's folder by
# other rules: see `Request.as_in_format_2`.
FORMAT = 3
_RESTORE = "Restore it, or train again with another --workdir."
_FIT_AGAIN = "Delete results.json, and run train again to write it anew."
_OLD_SPLITS = (
    " If your files are as they were, its release trained on images that are now held "
    "out, such as copies of test photos."
)


class RunFolder:
    def __init__(self, path: Path, trial_of: Path | None = None, fold: int = 0):
        """The last two are given for a validation trial within a run's folder."""
        self.path, self.workdir, self.fold = path, trial_of or path, fold
        self.report = path / "report.html"
        self._record = path / "run.json"
        self._semantics = path / "semantics.npz"
        self._log = path / "log.jsonl"
        self._trials = path / "validation"
        self._validation = path / "validation.json"
        self._locator = path / "locator.npz"
        self._weights = path / "weights.npz"
        self._tested_weights = path / "tested_weights.npz"
        self._photos = path / "photos.npz"
        self._results = path / "results.json"

    @property
    def checkpoints(self) -> "Checkpoints":
        with without_absl_logs():  # Orbax logs as it loads, which takes a second.
            from hrt_jax.runs.checkpoints import Checkpoints

        return Checkpoints(self.path / "checkpoints")

    def config(self) -> ConfigDict:
        """The recorded fields, completed by the base values of the others."""
        if not self._record.exists():
            raise InputError(
                f"{self.path} is not a run folder: it has no {self._record.name}. "
                "Name the --workdir of a train command."
            )
        fields = self._read_record()["config"]
        try:
            return as_recipe(completed(fields))
        except InputError as error:
            raise InputError(f"{self._record}: {error}") from error

    def check_free_for(self, config: ConfigDict) -> None:
        """Raises unless the folder is new, empty, or a run of the same config."""
        if not self._record.exists():
            if holds_more_than(self.path, self._record):
                raise InputError(
                    f"{self.path} holds files and is not a run folder. "
                    "Name a new or empty --workdir."
                )
            return
        stored = flatten(effective(self.config()))
        if changes := [
            f"{field} is {stored[field]!r} there and {value!r} here"
            for field, value in flatten(effective(config)).items()
            if stored.get(field, value) != value and not is_local(field)
        ]:
            raise InputError(
                f"{self.path} holds a run of another config: {'; '.join(changes)}. "
                "Keep that run's settings, or train in another --workdir."
            )

    def check_trainable(self, config: ConfigDict) -> None:
        """Raises unless `config` can start or continue here."""
        self.check_free_for(config)
        if self.additions():
            raise InputError(
                f"The run in {self.path} was made by add, and is not trained further. "
                "Name another --workdir."
            )
        for folder in (
            config.features.dir,
            config.data.root,
            config.data.images,
            cache_dir(),
        ):
            if folder and Path(folder).resolve().is_relative_to(self.path.resolve()):
                raise InputError(
                    f"{folder} lies in the run folder, which holds the run alone. "
                    "Name another --workdir."
                )
        is_frozen = not effective(config).model.get("train_attributes", True)
        decays = is_frozen and config.train.weight_decay
        if decays and self.has_started() and self.predates_format_3():
            raise InputError(
                f"The release that began the run in {self.path} let weight decay "
                "shrink its frozen attribute vectors. Train again in another --workdir."
            )

    def has_started(self) -> bool:
        return self._semantics.exists()

    def as_started(self, name: str, vectors: np.ndarray) -> np.ndarray:
        """Returns `vectors`, or the stored ones if those differ only by rounding."""
        if not self.has_started():
            return vectors
        stored = self.semantics()[name]
        return stored if equal_but_for_rounding(stored, vectors) else vectors

    def check_semantics(self, semantics: Mapping[str, Any]) -> None:
        """Raises if names, units or vectors have changed since the run started."""
        if not self.has_started():
            return
        stored = self.semantics()
        for key, value in semantics.items():
            # Format 1 has no transform.
            old, new = stored.get(key), np.asarray(value)
            if old is not None and (change := _change(key, old, new, semantics)):
                raise InputError(
                    f"Since the run in {self.path} started, {change}. Bring that back, "
                    "or name another --workdir."
                )

    def additions(self) -> list[dict[str, Any]]:
        """What each `add` that led to this run brought."""
        return self._read_record().get("additions", []) if self._record.exists() else []

    def write_grown(
        self,
        path: Path,
        config: ConfigDict,
        addition: Mapping[str, Any],
        semantics: Mapping[str, Any],
        weights: Any,
        findings: dict[str, Any],
        photos: KnownPhotos | None,
    ) -> None:
        """Writes this run with an addition to `path`, where it appears only whole."""
        record = self._read_record() | {"format": FORMAT, "config": config.to_dict()}
        record["additions"] = [*self.additions(), addition]
        with atomic_folder(path) as unfinished:
            grown = RunFolder(unfinished)
            grown._write_start(record, semantics)
            grown.write_weights(weights)
            grown.write_validation(findings)
            if self.has_locator():
                grown.write_locator(self.locator())
            if photos:
                grown.write_photos(photos)
            grown.write_results(dict.fromkeys(Metrics._fields) | findings)

    def predates_format_3(self) -> bool:
        return self._read_record()["format"] < 3

    def recipe(self, network: str = "backbone") -> dict[str, Any]:
        """What decided a network's features. Empty if the run lacks it, or is new."""
        inputs = self._read_record()["inputs"] if self._record.exists() else {}
        return inputs.get(network, {})

    def check_inputs(self, inputs: Mapping[str, Any]) -> None:
        """Raises if one of `inputs` is not what the run started with."""
        if not self._record.exists():
            return
        stored = self._read_record()["inputs"]
        if changed := [name for name in inputs if stored.get(name) != inputs[name]]:
            is_by_old_rules = "splits" in changed and self.predates_format_3()
            raise InputError(
                f"Since the run in {self.path} started, these have changed: "
                f"{', '.join(changed)}. Bring them back, or name another --workdir."
                + _OLD_SPLITS
                * is_by_old_rules
            )

    @contextlib.contextmanager
    def claim(
        self,
        config: ConfigDict,
        inputs: Mapping[str, Any],
        semantics: Mapping[str, Any],
    ) -> Iterator[None]:
        """Starts or reopens the run, and keeps other commands out of it meanwhile."""
        with claimed(self.path):
            self.check_free_for(config)
            self.check_inputs(inputs)
            self.check_semantics(semantics)
            # Written again when a run continues, since its files may have moved.
            fields = effective(config).to_dict()
            record = {"format": FORMAT, "config": fields, "inputs": inputs}
            self._write_start(record, semantics)
            yield

    @on_first
    def _write_start(self, record: Any, semantics: Mapping[str, Any]) -> None:
        write_json(self._record, record)
        write_tree(self._semantics, semantics)

    def semantics(self) -> dict[str, np.ndarray]:
        fix = "Delete it and results.json, and run train again to write both anew."
        with reading(self._semantics, fix), np.load(self._semantics) as arrays:
            return dict(arrays)

    def has_locator(self) -> bool:
        return self._locator.exists()

    def locator(self) -> Any:
        return read_tree(self._locator, _RESTORE)

    @on_first
    def write_locator(self, params: Any) -> None:
        write_tree(self._locator, params)

    def epochs(self) -> int:
        """The number of epochs that the final model trains for."""
        return self.validation().get("epochs", self.config().train.epochs)

    def weights(self) -> Any:
        """The weights of the finished run."""
        if self.config().model.name == BLEND:
            return read_tree(self._weights, _FIT_AGAIN)
        if self._weights.exists():
            return read_tree(
                self._weights, "Delete it: the last checkpoint has a copy."
            )
        if (done := self.checkpoints.last_epoch()) < self.epochs():
            raise InputError(
                f"Checkpoints in {self.path} reach epoch {done} of {self.epochs()}. "
                "Delete its results.json, if any, and run its train command again."
            )
        return self.checkpoints.restore("params")

    @on_first
    def write_weights(self, params: Any) -> None:
        write_tree(self._weights, params)

    def tested_weights(self) -> Any:
        """Those that the results are of, which have learned from no test image."""
        if self.validation().get("learned_from_drawn_images"):
            return read_tree(self._tested_weights, _FIT_AGAIN)
        return self.weights()

    @on_first
    def write_tested_weights(self, params: Any) -> None:
        write_tree(self._tested_weights, params)

    def photos(self) -> KnownPhotos | None:
        """None for a run on given features, or of an earlier release."""
        if not self._photos.exists():
            return None
        with reading(self._photos, _FIT_AGAIN), np.load(self._photos) as arrays:
            return KnownPhotos(**arrays)

    @on_first
    def write_photos(self, photos: KnownPhotos) -> None:
        write_tree(self._photos, photos._asdict())

    def calibration(self) -> Calibration:
        gamma, found = self.config().gamma, self.validation()
        keys = ("temperature", "temperature_unseen")
        temperatures = Temperatures(*(found.get(key, 1.0) for key in keys))
        return Calibration(found.get("gamma", gamma.unseen - gamma.seen), temperatures)

    def log(self) -> list[dict[str, Any]]:
        if not self._log.exists():
            return []
        with reading(self._log, "Delete it: the run can do without."):
            return [json.loads(line) for line in self._log.read_bytes().splitlines()]

    @on_first
    def log_epoch(self, entry: dict[str, Any]) -> None:
        """Adds a line, in place of any whose epochs a checkpoint never reached."""
        entries = [x for x in self.log() if x["epoch"] < entry["epoch"]] + [entry]
        with atomic_write(self._log) as file:
            file.writelines(json.dumps(x).encode() + b"\n" for x in entries)

    def trial(self, fold: int) -> "RunFolder":
        """The temporary folder for a validation trial's log and checkpoints."""
        return RunFolder(make_folder(self._trials / str(fold)), self.path, fold)

    def has_validation(self) -> bool:
        return self._validation.exists()

    def validation(self) -> dict[str, Any]:
        if not self.has_validation():
            return {}
        fix = "Delete it and results.json, and run train again."
        with reading(self._validation, fix):
            return dict(json.loads(self._validation.read_bytes()))

    @on_first
    def write_validation(self, findings: dict[str, Any]) -> None:
        write_json(self._validation, findings)
        for trial in self._trials.glob("[0-9]"):
            shutil.rmtree(trial, ignore_errors=True)
        with contextlib.suppress(OSError):  # It stays if the user keeps files in it.
            self._trials.rmdir()

    def results(self) -> dict[str, Any] | None:
        if not self._results.exists():
            return None
        with reading(self._results, "Delete it and run train again."):
            return dict(json.loads(self._results.read_bytes()))

    @on_first
    def write_results(self, results: dict[str, Any]) -> None:
        write_json(self._results, results)

    def _read_record(self) -> dict[str, Any]:
        with reading(self._record, _RESTORE):
            record = json.loads(self._record.read_bytes())
            check_format(self._record, record["format"], FORMAT)
            return record | {key: dict(record[key]) for key in ("config", "inputs")}


def _change(
    key: str, old: np.ndarray, new: np.ndarray, semantics: Mapping[str, Any]
) -> str:
    """Says how an array of semantics.npz has changed. Empty if it has not."""
    if key.startswith("scales.") and old.shape == new.shape:
        # Each column has a scale of its own, so none may hide behind a larger one.
        is_same = np.isclose(old, new, 1e-6, 0) if old.dtype.kind == "f" else old == new
        columns = semantics["scales.column"][~is_same].tolist()
        names = listing(dict.fromkeys(columns))
        return names and f"the unit or the values of {names} have changed"
    if equal_but_for_rounding(old, new):
        return ""
    if key.endswith("_names") and old.shape == new.shape:
        pairs = zip(old.tolist(), new.tolist(), strict=True)
        return listing(f"{x} has become {y}" for x, y in pairs if x != y)
    return f"its {key} have changed"
