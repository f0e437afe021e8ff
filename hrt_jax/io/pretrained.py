"""A pretrained model's files, from the Hugging Face hub or from a folder."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import huggingface_hub
import numpy as np
import safetensors.numpy
from huggingface_hub.errors import HFValidationError

from hrt_jax.errors import InputError
from hrt_jax.io.storage import reading, sha256


class Checkpoint(NamedTuple):
    tensors: dict[str, np.ndarray]
    sha256: str


class Pretrained(NamedTuple):
    name: str
    field: str
    """The config field that named the model, for messages."""
    files: tuple[str, ...] = ("model.safetensors", "config.json")

    @property
    def fix(self) -> str:
        files = " and ".join(self.files)
        return f"{self.field} takes a hub name, or a folder with {files}."

    def config(self) -> dict[str, Any]:
        """The parsed config.json. It does not download the weights."""
        with reading(path := self.locate("config.json"), self.fix):
            return dict(json.loads(path.read_bytes()))

    def checkpoint(self) -> Checkpoint:
        with reading(path := self.locate("model.safetensors"), self.fix):
            tensors = safetensors.numpy.load_file(path)
        tensors = {key: np.asarray(x, np.float32) for key, x in tensors.items()}
        return Checkpoint(tensors, sha256(path))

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
