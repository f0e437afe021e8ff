"""Stores images' features, apart from training."""

from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from hrt_jax.config.base import checked
from hrt_jax.data import load_task
from hrt_jax.data.image_folders import find_images
from hrt_jax.errors import InputError
from hrt_jax.experiments.ignored_settings import require_used
from hrt_jax.experiments.inputs import reads_text
from hrt_jax.features.supply import from_images, image_text_for, supply_for, views_of


def extract(config: ConfigDict, image_folder: Path | None = None) -> Path:
    """Stores the features of the config's task or of a folder, and says where."""
    config = checked(config)
    require_used([config], None)
    image_text = image_text_for(config) if reads_text(config, None) else None
    if image_folder is None:
        task = load_task(config, reads_text=bool(image_text))
        supply, training = supply_for(config, task, None, image_text), task.train
    else:
        images = find_images(image_folder)
        supply = from_images(config, images, None, image_text)
        training = np.arange(len(images))
    if supply.folder is None:
        raise InputError(f"{config.data.features} is used as it is: run train.")
    views_of(supply, training, second_view=config.features.second_view)
    return supply.folder
