"""The base config that every experiment edits, and the values that it allows."""

import copy
import functools
import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from hrt_jax.errors import InputError, suggest

ARRAYS = "arrays"
"""The `data.name` that a run on a task from Python records."""
_RECIPE = "_recipe"
_WEIGHT_GROUPS = (
    "attention",
    "convolution",
    "patch_routing",
    "attribute_routing",
    "attribute_capsules",
    "attribute_vectors",
    "decoder",
)


class _Config(ConfigDict):
    """Also remembers the values that it got from a recipe, when it is copied."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        as_recipe(self, state.get(_RECIPE, {}))


def as_recipe(
    config: ConfigDict, values: Mapping[str, Any] | None = None
) -> ConfigDict:
    """Notes that `values`, by default all of `config`'s, are not the user's choice."""
    vars(config)[_RECIPE] = flatten(config) if values is None else values
    return config


def chosen_fields(config: ConfigDict) -> list[str]:
    """Those that differ from both the base config and the recipe."""
    base, recipe = flatten(base_config()), vars(config).get(_RECIPE, {})
    fields = flatten(config).items()
    return [x for x, value in fields if value not in (base.get(x), recipe.get(x))]


def base_config() -> ConfigDict:
    """HRT with real EM routing and its authors' recipe. Locked, so typos raise."""
    config = _Config(
        {
            "seed": 0,
            "data": {
                "name": "cub",
                "root": "",
                "split": "",
                "tfds": "",
                "features": "",
                "seed": 0,
                "test_seed": -1,
                "validation_fold": 0,
            },
            "semantics": {
                "attribute_vectors": "glove",
                "class_vectors": "",
                "text_dim": 32,
                "power": 1.0,
                "normalize": "none",
            },
            "backbone": {
                "name": "timm/resnet101.tv_in1k",
                "image_size": 224,
                "last_stride": 1,
                "crop": True,
                "bfloat16": False,
            },
            "features": {"dir": "", "second_view": False, "regions": "grid"},
            "model": {
                "name": "hrt",
                "encoder": "capsules",
                "gates": True,
                "unit_patches": True,
                "primary_capsules": 128,
                "patch_routing": "em",
                "em_iterations": 5,
                "em_background": True,
                "em_inverse_temperature": 1e-3,
                "patch_norm": True,
                "inverted_iterations": 2,
                "vote_softmax": True,
                "agreement_scale": 0.25,
                "train_attributes": True,
                "unit_attributes": False,
                "shared_votes": False,
                "prototypes": {
                    "shrinkage": 1.0,
                    "ridge": 0.1,
                    "gaussian": 0.0,
                    "relevance": False,
                    "discount": 0.0,
                    "novelty": 0.0,
                    "scale": 30.0,
                },
                "plus": {"capsule_dim": 64, "attention_scale": 10.0},
                "s2ga": {
                    "layers": 2,
                    "latent_dim": 128,
                    "alignment": "squared",
                    "margin": 0.1,
                    "distance": "euclidean",
                    "prototype_relu": True,
                    "whiten": False,
                },
                "init": {
                    "votes": "random",
                    "parent_bias": 0.0,
                    "pose_bias_scale": 1.0,
                },
            },
            "loss": {
                "weights": {
                    "cross_entropy": 1.0,
                    "calibration": 0.1,
                    "regression": 0.033,
                    "guide": 1.0,
                    "alignment": 1.0,
                },
                "classes": "all",
                "calibration": "unseen_mass",
                "regression": "mean",
                "regress_gated": True,
            },
            "gamma": {
                "seen": -0.5,
                "unseen": 1.0,
                "validation_classes": 0,
                "prior_classes": 0,
            },
            "train": {
                "epochs": 40,
                "batch_size": 50,
                "images_per_class": 0,
                "min_epoch_steps": 0,
                "patience": 0,
                "calibrate": True,
                "optimizer": "rmsprop",
                "learning_rate": 1e-4,
                "weight_decay": 1e-4,
                "rate_scales": dict.fromkeys(_WEIGHT_GROUPS, 1.0),
                "decay_scales": dict.fromkeys(_WEIGHT_GROUPS, 1.0),
                "schedule": "step",
                "cut_after_epoch": 33,
            },
            "compute": {
                "chunk_size": 0,
                "runs_per_chunk": 0,
                "matmul_precision": "auto",
                "extraction_batch_size": 0,
            },
        }
    )
    config.lock()
    return config


CHOICES: dict[str, tuple[Any, ...]] = {
    "backbone.last_stride": (1, 2),
    "semantics.normalize": ("none", "centre", "unit", "range"),
    "features.regions": ("grid", "annotated", "detected"),
    "model.s2ga.alignment": ("squared", "contrastive"),
    "model.s2ga.distance": ("euclidean", "cosine"),
    "model.encoder": ("capsules", "convolution", "none"),
    "model.patch_routing": ("em", "mean"),
    "model.init.votes": ("random", "attributes"),
    "loss.classes": ("all", "seen"),
    "loss.calibration": ("unseen_mass", "cross_entropy"),
    "loss.regression": ("mean", "sum"),
    "train.optimizer": ("rmsprop", "adam"),
    "train.schedule": ("step", "cosine"),
    "compute.matmul_precision": (
        "auto",
        "default",
        "bfloat16",
        "tensorfloat32",
        "float32",
    ),
}
_SIGNED = ("gamma.seen", "gamma.unseen", "data.test_seed")
# Every other number is at least 0.
_POSITIVE = (
    "semantics.text_dim",
    "semantics.power",
    "model.prototypes.shrinkage",
    "model.prototypes.ridge",
    "model.plus.capsule_dim",
    "backbone.image_size",
    "model.primary_capsules",
    "model.em_iterations",
    "model.inverted_iterations",
    "model.s2ga.latent_dim",
    "train.epochs",
    "train.batch_size",
    "train.learning_rate",
)
_PATHS = ("data.root", "data.features", "features.dir")
# Each with its built-in names, which win over a file of that name.
_PATHS_OR_NAMES: dict[str, tuple[str, ...]] = {
    "data.tfds": (),
    "backbone.name": ("random-filters",),
    "semantics.attribute_vectors": ("glove", "random"),
    "semantics.class_vectors": ("names",),
}


def is_local(field: str) -> bool:
    """Whether a field leaves the model as it is, and may change when a run continues.

    Data, weights and vectors are known by their content, so they may move.
    """
    listed = (*_PATHS, *_PATHS_OR_NAMES, "train.calibrate")
    return field in listed or field.startswith("compute.")


def with_variant(
    config: ConfigDict, variants: Mapping[str, Mapping[str, Any]], name: str
) -> ConfigDict:
    """Sets the fields that the variant `name` lists. The empty name sets none."""
    if name:
        require_choice("The config's variant", name, variants)
        config.update_from_flattened_dict(variants[name])
    return config


def with_changes(config: ConfigDict, changes: Mapping[str, Any]) -> ConfigDict:
    """Sets fields by their dotted names."""
    for field, value in changes.items():
        require_field(field)
        try:
            config.update_from_flattened_dict(
                {field: str(value) if isinstance(value, Path) else value}
            )
        except TypeError as error:
            kind = type(flatten(config)[field]).__name__
            raise InputError(f"{field} takes a {kind}, not {value!r}.") from error
    return config


def require_field(field: str) -> None:
    if field not in (known := _fields()):
        raise InputError(f"The config has no field {field}. {suggest(field, known)}")


@functools.cache
def _fields() -> list[str]:
    return list(flatten(base_config()))


def checked(config: ConfigDict) -> ConfigDict:
    """Returns a copy whose paths are absolute. Raises on a value out of range."""
    config = copy.deepcopy(config)
    for field, value in flatten(config).items():
        if value is None:
            raise InputError(
                f"{field} is None. Give it a value, or leave it as it was."
            )
        if field in (*_PATHS, *_PATHS_OR_NAMES):
            path = Path(value).expanduser()
            is_name = value in _PATHS_OR_NAMES.get(field, ()) or not path.exists()
            if value and (field in _PATHS or not is_name):
                config.update_from_flattened_dict({field: os.path.abspath(path)})
        elif field in CHOICES:
            require_choice(field, value, CHOICES[field])
        elif not isinstance(value, int | float):
            continue
        elif not math.isfinite(value):
            raise InputError(f"{field} is {value}, but must be finite.")
        elif field in _POSITIVE and value <= 0:
            raise InputError(f"{field} is {value}, but must be above 0.")
        elif value < 0 and field not in _SIGNED:
            raise InputError(f"{field} is {value}, but must not be negative.")
    return config


def require_choice(what: str, value: Any, choices: Iterable[Any]) -> None:
    if value not in choices:
        known = ", ".join(map(str, choices)) or "none"
        raise InputError(f"{what} is {value!r}, which is unknown. Known: {known}.")


def flatten(config: ConfigDict | Mapping[str, Any]) -> dict[str, Any]:
    """Each field's value by its dotted name."""
    fields: dict[str, Any] = {}
    for key, value in config.items():
        if isinstance(value, ConfigDict | Mapping):
            fields |= {f"{key}.{name}": x for name, x in flatten(value).items()}
        else:
            fields[key] = value
    return fields
