"""Refuses the settings that a run would ignore."""

from collections.abc import Collection, Iterator, Sequence

from ml_collections import ConfigDict

from hrt_jax.backbones.backbone import has_last_stride
from hrt_jax.config import ARRAYS, chosen_fields
from hrt_jax.data import SOURCES, Task, load_task
from hrt_jax.data.sources import draws_test_set
from hrt_jax.errors import InputError
from hrt_jax.models import NEED_ATTRIBUTE_VECTORS
from hrt_jax.models.unused_fields import Unused, unused_by_model


def require_used(
    configs: Sequence[ConfigDict], task: Task | None, swept: Collection[str] = ()
) -> None:
    """Raises on each field that the user set or swept, and none of the runs uses.

    What a recipe sets is let be, so that one flag can switch its model.
    """
    faults = []
    for field in dict.fromkeys([*swept, *chosen_fields(configs[0])]):
        reasons = (_why_unused(field, x, task, field in swept) for x in configs)
        if (first := next(reasons)) and all(reasons):
            faults.append(f"{field} would have no effect: {first}.")
    if faults:
        raise InputError("\n".join(faults) + " Leave it out." * (len(faults) == 1))


def _why_unused(
    field: str, config: ConfigDict, task: Task | None, is_swept: bool
) -> str:
    """Empty for a field that is used."""
    rules = [*unused_by_model(config), *_unused_otherwise(config)]
    if is_swept:
        rules += _alike_in_a_sweep(config)
    for prefixes, reason in rules:
        if field.startswith(prefixes):
            return reason
    # These cost a download or a reading of the data, so they are asked only if set.
    if field == "backbone.last_stride" and not _is_given_features(config):
        name = config.backbone.name
        return "" if has_last_stride(name) else f"{name} is not a ResNet"
    if field == "semantics.text_dim":
        transform = load_task(config, task).attributes.transform
        return "" if transform.projection else "no class is described by text"
    return ""


def _unused_otherwise(config: ConfigDict) -> Iterator[Unused]:
    data, train, source = config.data, config.train, SOURCES.get(config.data.name)
    if train.schedule == "cosine":
        yield ("train.cut_after_epoch",), "train.schedule is cosine"
    if not train.weight_decay:
        yield ("train.decay_scales.",), "train.weight_decay is 0"
    if not config.loss.weights.regression:
        yield ("loss.regress",), "loss.weights.regression is 0"
    if not config.loss.weights.calibration:
        yield ("loss.calibration",), "loss.weights.calibration is 0"
    if not config.gamma.validation_classes:
        yield ("gamma.prior_classes",), "gamma.validation_classes is 0"
    if not draws_test_set(data):
        yield ("data.test_seed",), "this data has its own test images"
    if not data.features and not (source and source.splits):
        yield ("data.split",), "this data has only one split"
    class_vectors = config.semantics.class_vectors
    has_names = class_vectors == "names" or (
        data.name == "nabirds" and not class_vectors
    )
    if config.model.name not in NEED_ATTRIBUTE_VECTORS and not has_names:
        reason = f"{config.model.name} takes no vectors of attribute names"
        yield ("semantics.attribute_vectors",), reason


def _alike_in_a_sweep(config: ConfigDict) -> Iterator[Unused]:
    """A single run may name these: they are recorded, or documented to give way."""
    if _is_given_features(config):
        yield ("backbone.",), "the features are given"
    yield ("train.calibrate",), "it changes no accuracy"
    if config.train.cut_after_epoch >= config.train.epochs:
        yield ("train.cut_after_epoch",), "training ends before the cut"
    if config.model.name == "closed_form":
        yield ("seed", "train.epochs", "train.batch_size"), "closed_form is not trained"


def _is_given_features(config: ConfigDict) -> bool:
    return config.data.name == ARRAYS or bool(config.data.features)
