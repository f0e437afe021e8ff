"""Which of a config's fields affect its model and its training."""

from collections.abc import Iterator

from ml_collections import ConfigDict

from hrt_jax.config.base import as_recipe, completed, config_of
from hrt_jax.config.fields import BUILT_IN, COMMON, all_fields
from hrt_jax.models import family_of
from hrt_jax.settings import Unused, flatten


def unused_fields(config: ConfigDict) -> Iterator[Unused]:
    """Other models' settings, and those that the values of others switch off."""
    reason = f"the model {config.model.name} does not use it"
    yield Unused(_of_other_models(config), reason)
    if family := family_of(config):
        yield from family.unused(config)
    if config.train.schedule == "cosine":
        yield Unused(("train.cut_after_epoch",), "train.schedule is cosine")
    if not config.train.weight_decay:
        yield Unused(("train.decay_scales.",), "train.weight_decay is 0")
    if not config.gamma.validation_classes:
        yield Unused(("gamma.prior_classes",), "gamma.validation_classes is 0")


def effective(config: ConfigDict) -> ConfigDict:
    """A copy as a run records it: without the models' settings that it does not use."""
    unused, fields = list(unused_fields(config)), flatten(config)
    dropped = {x for x in fields.keys() - COMMON if any(y.covers(x) for y in unused)}
    return as_recipe(config_of({x: y for x, y in fields.items() if x not in dropped}))


def without_other_models(config: ConfigDict) -> ConfigDict:
    """A copy in which other models' settings have their base values."""
    others, fields = _of_other_models(config), flatten(config).items()
    return completed({field: value for field, value in fields if field not in others})


def _of_other_models(config: ConfigDict) -> tuple[str, ...]:
    family = family_of(config)
    return tuple(
        all_fields().keys() - COMMON - set(family.settings() if family else BUILT_IN)
    )
