"""Refuses the settings that a run would ignore."""

from collections.abc import Collection, Iterator, Sequence

from ml_collections import ConfigDict

from hrt_jax.backbones.backbone import has_last_stride
from hrt_jax.config.base import chosen_fields
from hrt_jax.config.effective import unused_fields
from hrt_jax.data import SOURCES, Task, load_task
from hrt_jax.data.sources import draws_test_set
from hrt_jax.errors import InputError
from hrt_jax.experiments.inputs import (
    is_given_features,
    needs_attribute_vectors,
    reads_text,
)
from hrt_jax.models import BLEND
from hrt_jax.settings import Unused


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
    """The reason why `field` has no effect, or the empty text if it has one."""
    rules = [*unused_fields(config), *_unused_by_data(config)]
    if is_swept:
        rules += _alike_in_a_sweep(config, task)
    for rule in rules:
        if rule.covers(field):
            return rule.reason
    # These cost a download or a reading of the data, so they are asked only if set.
    if field == "backbone.last_stride" and not is_given_features(config, task):
        name = config.backbone.name
        return "" if has_last_stride(name) else f"{name} is not a ResNet"
    has_text = reads_text(config, task)
    if field == "semantics.text_dim":
        if has_text:
            return "the image-text model reads the descriptions"
        transform = load_task(config, task).attributes.transform
        return "" if transform.projection else "no class is described by text"
    if is_swept and config.model.name == BLEND:
        if field == "model.blend.subject" and not has_text:
            return "the features are given"
        if field == "seed" or field.startswith(("train.", "loss.")):
            attributes = load_task(config, task, reads_text=has_text).attributes
            return "" if attributes.names else "without attributes, nothing is trained"
    return ""


def _unused_by_data(config: ConfigDict) -> Iterator[Unused]:
    data, source = config.data, SOURCES.get(config.data.name)
    if not draws_test_set(data):
        yield Unused(("data.test_seed",), "this data has its own test images")
    if data.name != "custom" or data.features:
        own = ("data.table", "data.images", "data.labels", "data.classes")
        yield Unused(own, "it is for your own data, as in custom.py")
    elif data.tfds:
        yield Unused(("data.images", "data.labels"), "the images come from data.tfds")
    if not data.features and not (source and source.splits):
        yield Unused(("data.split",), "this data has only one split")
    class_vectors = config.semantics.class_vectors
    has_names = class_vectors == "names" or (
        data.name == "nabirds" and not class_vectors
    )
    if not needs_attribute_vectors(config) and not has_names:
        reason = f"{config.model.name} takes no vectors of attribute names"
        yield Unused(("semantics.attribute_vectors",), reason)


def _alike_in_a_sweep(config: ConfigDict, task: Task | None) -> Iterator[Unused]:
    """Fields that a single run may set, but that would make a sweep's runs equal."""
    if is_given_features(config, task):
        yield Unused(("backbone.",), "the features are given")
    yield Unused(("train.calibrate",), "it changes no accuracy")
    if config.train.cut_after_epoch >= config.train.epochs:
        yield Unused(("train.cut_after_epoch",), "training ends before the cut")
    if config.model.name == "closed_form":
        yield Unused(
            ("seed", "train.epochs", "train.batch_size"), "closed_form is not trained"
        )
