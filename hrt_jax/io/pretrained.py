"""A pretrained model's files, from the Hugging Face hub or from a folder."""

import contextlib
import functools
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import huggingface_hub
import numpy as np
from huggingface_hub.errors import HFValidationError
from safetensors import safe_open

from hrt_jax.errors import InputError
from hrt_jax.io.storage import reading, sha256

_WEIGHTS, _INDEX = "model.safetensors", "model.safetensors.index.json"


class Tensors(Mapping[str, np.ndarray]):
    """A checkpoint's tensors in float32. Each is read when it is asked for."""

    def __init__(self, paths: Sequence[Path], fix: str):
        self._fix = fix
        self._paths: dict[str, Path] = {}
        for path in paths:
            with reading(path, fix), safe_open(path, "np") as file:
                self._paths |= dict.fromkeys(file.keys(), path)

    def __getitem__(self, name: str) -> np.ndarray:
        with self._open(name) as file:
            return np.asarray(file.get_tensor(name), np.float32)

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __contains__(self, name: object) -> bool:
        return name in self._paths

    def __len__(self) -> int:
        return len(self._paths)

    def rows(self, name: str, indices: np.ndarray) -> np.ndarray:
        """`self[name][indices]`, without reading the other rows."""
        wanted, places = np.unique(indices, return_inverse=True)
        with self._open(name) as file:
            table = file.get_slice(name)
            rows = [table[index : index + 1] for index in wanted.tolist()]
        return np.concatenate(rows).astype(np.float32)[places]

    @contextlib.contextmanager
    def _open(self, name: str) -> Iterator[Any]:
        # Each time anew, since an open file keeps all that was read in memory.
        path = self._paths[name]
        with reading(path, self._fix), safe_open(path, "np") as file:
            yield file


@functools.cache
def _sha256_of_version(path: Path, size: int, changed: int) -> str:
    return sha256(path)


class Pretrained(NamedTuple):
    name: str
    field: str
    """The config field that named the model, for messages."""
    files: tuple[str, ...] = ("model.safetensors", "config.json")

    @property
    def fix(self) -> str:
        files = " and ".join(self.files)
        return f"{self.field} takes a hub name, or a folder with {files}."

    def config(self, file: str = "config.json") -> dict[str, Any]:
        """One of its JSON files, parsed. It does not download the weights."""
        with reading(path := self.locate(file), self.fix):
            return dict(json.loads(path.read_bytes()))

    def tensors(self) -> Tensors:
        return Tensors(self._weight_files(), self.fix)

    def weights_sha256(self) -> str:
        """That of the weights' file or, joined, those of its shards."""
        digests = []
        for path in self._weight_files():
            with reading(path, self.fix):
                status = path.stat()
            digests.append(_sha256_of_version(path, status.st_size, status.st_ctime_ns))
        return "+".join(digests)

    def _weight_files(self) -> list[Path]:
        try:
            with reading(path := self.locate(_WEIGHTS), self.fix):
                return [path]
        except InputError as error:  # A large checkpoint comes in shards.
            try:
                shards = set(self.config(_INDEX)["weight_map"].values())
            except (InputError, KeyError):
                raise error from None
        return [self.locate(shard) for shard in sorted(shards)]

    def locate(self, file: str) -> Path:
        name = self.name
        if Path(name).is_dir():
            return Path(name) / file
        try:
            # Once fetched, a model stays as it is: runs know it by its hash.
            if isinstance(
                kept := huggingface_hub.try_to_load_from_cache(name, file), str
            ):
                return Path(kept)
            return Path(huggingface_hub.hf_hub_download(name, file))
        except HFValidationError as error:
            raise InputError(f"There is no folder {name}. {self.fix}") from error
        except Exception as error:  # The hub's own errors, and its HTTP client's.
            status = getattr(getattr(error, "response", None), "status_code", None)
            cause = f"HTTP {status}" if status else type(error).__name__
            raise InputError(
                f"{name} is not a folder, and its {file} could not be downloaded "
                f"({cause}). Check the name and the network, or fetch "
                f"{' and '.join(self.files)} from https://huggingface.co/{name} into a "
                f"folder and pass --config.{self.field}=FOLDER."
            ) from error
