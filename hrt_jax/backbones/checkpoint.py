"""A pretrained model's files, from the Hugging Face hub or from a folder."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import huggingface_hub
import numpy as np
import safetensors.numpy
from huggingface_hub.errors import HFValidationError

from hrt_jax.errors import InputError
from hrt_jax.storage import reading, sha256

_FILES = ("model.safetensors", "config.json")
FIX = f"backbone.name takes a hub name, or a folder with {' and '.join(_FILES)}."


class Checkpoint(NamedTuple):
    tensors: dict[str, np.ndarray]
    config: dict[str, Any]
    sha256: str


def load_checkpoint(name: str) -> Checkpoint:
    weights_path, config_path = (_locate(name, file) for file in _FILES)
    with reading(weights_path, FIX):
        tensors = safetensors.numpy.load_file(weights_path)
    with reading(config_path, FIX):
        config = dict(json.loads(config_path.read_bytes()))
    tensors = {key: np.asarray(value, np.float32) for key, value in tensors.items()}
    return Checkpoint(tensors, config, sha256(weights_path))


def _locate(name: str, file: str) -> Path:
    if Path(name).is_dir():
        return Path(name) / file
    try:
        return Path(huggingface_hub.hf_hub_download(name, file))
    except HFValidationError as error:
        raise InputError(f"There is no folder {name}. {FIX}") from error
    except Exception as error:  # The hub's own errors, and its HTTP client's.
        raise InputError(
            f"{name} is not a folder, and its {file} could not be downloaded "
            f"({type(error).__name__}). Check the name and the network, or fetch "
            f"{' and '.join(_FILES)} from https://huggingface.co/{name} into a folder "
            "and pass --config.backbone.name=FOLDER."
        ) from error
