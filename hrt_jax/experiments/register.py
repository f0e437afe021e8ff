"""Decorators that give a user's own code a name which a config can choose.

docs/extending.md has an example of each.
"""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeVar

from hrt_jax.backbones.backbone import BACKBONES
from hrt_jax.backbones.images import Preprocessing
from hrt_jax.backbones.user_backbones import user_backbone
from hrt_jax.config.fields import COMMON
from hrt_jax.data.sources import SOURCES, Source
from hrt_jax.errors import InputError
from hrt_jax.models import MODELS, Model, Params, family
from hrt_jax.models.blend import sources
from hrt_jax.models.hrt.routings import ROUTINGS, Routing
from hrt_jax.settings import Setting, Settings, require_choice

Function = TypeVar("Function", bound=Callable[..., Any])
Declared = Mapping[str, Setting | bool | int | float | str]
"""Settings by their dotted names. A bare value stands for `Setting(value)`."""


def register_model(
    name: str,
    *,
    settings: Declared | None = None,
    loss_weights: Mapping[str, float] | None = None,
    weight_groups: Sequence[str] = (),
    needs_attribute_vectors: bool = False,
) -> Callable[[Function], Function]:
    """Registers `build(config, attribute_vectors) -> Model` for `model.name`.

    Args:
        settings: The fields below `model.` or `loss.` that `build` reads.
        loss_weights: The base value of `loss.weights.TERM`, for each term of the loss.
        weight_groups: The top-level keys of the weights that get
            `train.rate_scales.KEY` and `train.decay_scales.KEY`.
        needs_attribute_vectors: Whether to load word vectors of the attributes' names.
    """
    own = _as_settings(settings or {})
    own |= family.loss_weights(**loss_weights or {})
    own |= family.group_scales(*weight_groups)

    def add(build: Function) -> None:
        _require_no_clash(own, replaced=MODELS.get(name))
        checked = functools.partial(_with_checked_groups, build, weight_groups)
        MODELS.add(name, family.Family(checked, lambda: own, needs_attribute_vectors))

    return _decorator(add)


def register_routing(
    name: str,
    *,
    stage: Literal["patch", "attribute"] = "attribute",
    settings: Declared | None = None,
) -> Callable[[Function], Function]:
    """Registers `build(config) -> nn.Module` for HRT's `model.STAGE_routing`."""
    require_choice("stage", stage, ROUTINGS)
    own = _as_settings(settings or {})

    def add(build: Function) -> None:
        ROUTINGS[stage].add(name, Routing(build, {}))  # Drops an earlier one's fields.
        _require_no_clash(own)
        ROUTINGS[stage].add(name, Routing(build, own))

    return _decorator(add)


def register_data(
    name: str, *, splits: Sequence[str] = ()
) -> Callable[[Function], Function]:
    """Registers `read(request) -> Task` for `data.name`.

    `splits` are the values of `data.split`, the default first.
    """

    def add(read: Function) -> None:
        SOURCES.add(name, Source(read, splits=tuple(splits), draws_test_set=True))

    return _decorator(add)


def register_backbone(
    name: str,
    *,
    mean: tuple[float, ...] = Preprocessing.mean,
    std: tuple[float, ...] = Preprocessing.std,
    interpolation: Literal["bilinear", "bicubic"] = "bilinear",
) -> Callable[[Function], Function]:
    """Registers `load(image_size) -> (network, weights)` for `backbone.name`.

    `network(weights, images)` gets RGB from 0 to 1, less `mean` and over `std`, and
    returns the patches and a summary of each image.
    """
    require_choice("interpolation", interpolation, ("bilinear", "bicubic"))
    preprocessing = Preprocessing(0, interpolation, tuple(mean), tuple(std))

    def add(load: Function) -> None:
        BACKBONES.add(name, functools.partial(user_backbone, name, load, preprocessing))

    return _decorator(add)


def register_source(
    name: str, *, is_text: bool = False
) -> Callable[[Function], Function]:
    """Registers `describe(facts) -> vectors` for `model.blend.sources`.

    With `is_text`, the vectors are those of `facts.encode`, and are also matched with
    the images directly.
    """
    if not re.fullmatch(r"\w+", name) or name in (sources.PHOTOS, sources.ATTENTION):
        raise InputError(f"A source cannot be named {name}. Use one word of your own.")
    return _decorator(
        lambda x: sources.BLEND_SOURCES.add(name, sources.Source(x, is_text))
    )


def _decorator(add: Callable[[Any], None]) -> Callable[[Function], Function]:
    def decorate(function: Function) -> Function:
        add(function)
        return function

    return decorate


def _with_checked_groups(
    build: family.Build, groups: Sequence[str], config: Any, attribute_vectors: Any
) -> Model:
    """Builds a model that refuses group names which its weights lack."""
    model = build(config, attribute_vectors)

    def init(*arguments: Any) -> Params:
        params = model.init(*arguments)
        if missing := sorted({*groups, *model.frozen} - params.keys()):
            raise InputError(
                f"weight_groups or frozen name {missing}, but the weights' top-level "
                f'keys are {list(params)}. Of a Flax module\'s, return ["params"].'
            )
        return params

    return model._replace(init=init)


def _as_settings(declared: Declared) -> dict[str, Setting]:
    settings = {
        field: value if isinstance(value, Setting) else Setting(value)
        for field, value in declared.items()
    }
    for field, (default, _, _, traced) in settings.items():
        if field in COMMON or not field.startswith(("model.", "loss.")):
            raise InputError(f"{field} cannot be declared. Name it model.YOURS.NAME.")
        if type(default) not in ((int, float) if traced else (bool, int, float, str)):
            kinds = "a number, as it is traced" if traced else "a number, bool or str"
            raise InputError(
                f"The base value of {field}, {default!r}, must be {kinds}."
            )
    return settings


def _require_no_clash(own: Settings, replaced: object = None) -> None:
    """Models may share a field, but a config has one base value and rule for it."""
    taken = dict(COMMON)
    for entry in MODELS.values():
        if isinstance(entry, family.Family) and entry is not replaced:
            taken |= entry.settings()
    for field, setting in own.items():
        if taken.get(field, setting) != setting:
            raise InputError(
                f"{field} is already declared, as {taken[field]}. Declare it in just "
                "that way to share it, or give yours another name."
            )
        for other in (*taken, *own):
            if f"{field}.".startswith(f"{other}.") != f"{other}.".startswith(
                f"{field}."
            ):
                raise InputError(f"{field} clashes with the field {other}. Rename it.")
