"""Makes, changes and checks configs."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from hrt_jax.config.fields import PATHS, PATHS_OR_NAMES, all_fields
from hrt_jax.errors import InputError, suggest
from hrt_jax.settings import Registry, flatten, require_choice, unflatten

_RECIPE = "_recipe"


class _Config(ConfigDict):
    """A config that remembers, also when copied, which values came from a recipe."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        as_recipe(self, state.get(_RECIPE, {}))


def config_of(fields: Mapping[str, Any]) -> ConfigDict:
    """A config with just these dotted fields. It is locked, so that typos raise."""
    return _Config(unflatten(fields)).lock()


def base_config() -> ConfigDict:
    """Every field at its base value: HRT with real EM and its authors' recipe."""
    return config_of({field: x.default for field, x in all_fields().items()})


def completed(config: ConfigDict | Mapping[str, Any]) -> ConfigDict:
    """A copy of `config` in which each missing field has its base value."""
    fields = flatten(config)
    # First, since the code of an unknown model would also declare unknown fields.
    for field, setting in all_fields().items():
        if field in fields and isinstance(setting.choices, Registry):
            setting.check(field, fields[field])
    recipe = getattr(config, "__dict__", {}).get(_RECIPE, {})
    return as_recipe(with_changes(base_config(), fields), recipe)


def checked(config: ConfigDict) -> ConfigDict:
    """A completed copy whose paths are absolute. Raises on a value out of range."""
    config, settings = completed(config), all_fields()
    for field, value in flatten(config).items():
        settings[field].check(field, value)
        if value and field in (*PATHS, *PATHS_OR_NAMES):
            path = Path(value).expanduser()
            is_name = value in PATHS_OR_NAMES.get(field, ()) or not path.exists()
            if field in PATHS or not is_name:
                config.update_from_flattened_dict({field: os.path.abspath(path)})
    return config


def with_variant(
    config: ConfigDict, variants: Mapping[str, Mapping[str, Any]], name: str
) -> ConfigDict:
    """Sets the fields that the variant `name` lists. The empty name sets none."""
    if name:
        require_choice("The config's variant", name, variants)
        config.update_from_flattened_dict(variants[name])
    return config


def with_changes(config: ConfigDict, changes: Mapping[str, Any]) -> ConfigDict:
    """Sets fields by their dotted names, and returns the same config."""
    known = all_fields()
    for field, value in changes.items():
        require_field(field, known)
        try:
            config.update_from_flattened_dict(
                {field: str(value) if isinstance(value, Path) else value}
            )
        except TypeError as error:
            kind = type(known[field].default).__name__
            raise InputError(f"{field} takes a {kind}, not {value!r}.") from error
    return config


def require_field(field: str, known: Mapping[str, Any]) -> None:
    if field not in known:
        raise InputError(f"The config has no field {field}. {suggest(field, [*known])}")


def as_recipe(
    config: ConfigDict, values: Mapping[str, Any] | None = None
) -> ConfigDict:
    """Notes that `values`, by default all of `config`'s, are not the user's choice."""
    vars(config)[_RECIPE] = flatten(config) if values is None else values
    return config


def chosen_fields(config: ConfigDict) -> list[str]:
    """The fields that the user set: they differ from the base and from the recipe."""
    base, recipe = flatten(base_config()), vars(config).get(_RECIPE, {})
    fields = flatten(config).items()
    return [x for x, value in fields if value not in (base.get(x), recipe.get(x))]
