"""How config fields, and the names that they can choose from, are declared."""

import math
from collections.abc import Collection, Mapping
from typing import Any, Literal, NamedTuple, TypeVar

from flax.traverse_util import unflatten_dict
from ml_collections import ConfigDict

from hrt_jax.errors import InputError

T = TypeVar("T")
NAME_THE_CODE = (
    "If a file of yours registers it, name that file with --code FILE, or import it."
)


class Setting(NamedTuple):
    """One config field: its base value, which also fixes its type, and its rules."""

    default: bool | int | float | str
    choices: Collection[Any] = ()
    """The allowed values. Empty allows any."""
    sign: Literal["any", "nonnegative", "positive"] = "any"
    traced: bool = False
    """Whether runs that differ in this number can train together under `vmap`.

    The model may then get a JAX array in its place, so it must not branch on it. For
    an int, it may get a `routing.Capped` count of iterations.
    """

    def check(self, field: str, value: Any) -> None:
        if value is None:
            raise InputError(
                f"{field} is None. Give it a value, or leave it as it was."
            )
        if self.choices:
            require_choice(field, value, self.choices)
        elif isinstance(value, str):
            return
        elif not math.isfinite(value):
            raise InputError(f"{field} is {value}, but must be finite.")
        elif self.sign == "positive" and value <= 0:
            raise InputError(f"{field} is {value}, but must be above 0.")
        elif self.sign == "nonnegative" and value < 0:
            raise InputError(f"{field} is {value}, but must not be negative.")


Settings = Mapping[str, Setting]
"""By their dotted names, such as `model.s2ga.layers`."""


class Unused(NamedTuple):
    """Fields that have no effect on a run, and the reason that the user is given."""

    fields: tuple[str, ...]
    """A name that ends in a dot stands for all fields below it."""
    reason: str

    def covers(self, field: str) -> bool:
        sections = tuple(name for name in self.fields if name.endswith("."))
        return field in self.fields or field.startswith(sections)


class Registry(dict[str, T]):
    """A table of names that a config can choose from, and that users can add to."""

    def __init__(self, entries: Mapping[str, T]):
        super().__init__(entries)
        self.built_in = frozenset(entries)

    def add(self, name: str, entry: T) -> None:
        """Replaces a user's earlier entry, as when a notebook's cell runs again."""
        # Or a run folder would compute something else in a process without that code.
        if name in self.built_in:
            raise InputError(f"{name} is built in. Register yours by another name.")
        self[name] = entry


def require_choice(what: str, value: Any, choices: Collection[Any]) -> None:
    if value not in choices:
        known = ", ".join(map(str, choices)) or "none"
        hint = f" {NAME_THE_CODE}" if isinstance(choices, Registry) else ""
        raise InputError(
            f"{what} is {value!r}, which is unknown. Known: {known}.{hint}"
        )


def positive(default: float, *, traced: bool = False) -> Setting:
    return Setting(default, sign="positive", traced=traced)


def nonnegative(default: float, *, traced: bool = False) -> Setting:
    return Setting(default, sign="nonnegative", traced=traced)


def one_of(default: Any, *others: Any) -> Setting:
    return Setting(default, (default, *others))


def flatten(config: ConfigDict | Mapping[str, Any]) -> dict[str, Any]:
    """Each field's value by its dotted name."""
    fields: dict[str, Any] = {}
    for key, value in config.items():
        if isinstance(value, ConfigDict | Mapping):
            fields |= {f"{key}.{name}": x for name, x in flatten(value).items()}
        else:
            fields[key] = value
    return fields


def unflatten(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Nested dicts from dotted names."""
    return unflatten_dict(dict(fields), sep=".")
