"""From a command line to a config."""

import argparse
import difflib
import runpy
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from ml_collections import ConfigDict

from hrt_jax.config import base_config, flatten
from hrt_jax.errors import InputError

_PACKAGE = Path(__file__).parents[1]
# A wheel has the configs inside the package; a checkout has them beside it.
_CONFIG_FOLDERS = (_PACKAGE / "configs", _PACKAGE.parent / "configs")
_PREFIX = "--config."
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
CONFIG_HELP = (
    "a config file or the name of a packaged one (demo, cub), with an optional "
    "variant: configs/cub.py:released"
)


class Parser(argparse.ArgumentParser):
    """A parser that also takes `--config.FIELD=VALUE`, and fails in one line."""

    def __init__(self, verb: str, description: str | None):
        fields = ", ".join(flatten(base_config()))
        super().__init__(
            f"hrt-jax {verb}",
            description=description,
            epilog=f"--config.FIELD=VALUE sets one of these fields: {fields}.",
            allow_abbrev=False,
        )

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See --help.")

    def parse(
        self, argv: Sequence[str] | None
    ) -> tuple[argparse.Namespace, dict[str, str]]:
        """Returns the ordinary flags, and the text given for each config field."""
        flags, rest = self.parse_known_args(argv)
        overrides = {}
        while rest:
            flag, has_value, text = rest.pop(0).partition("=")
            if not flag.startswith(_PREFIX):
                known = [*self._option_string_actions]
                known += [_PREFIX + field for field in flatten(base_config())]
                raise InputError(f"There is no flag {flag}. {_suggest(flag, known)}")
            if not has_value:
                if not rest or rest[0].startswith("--"):
                    raise InputError(f"{flag} needs a value: {flag}=VALUE.")
                text = rest.pop(0)
            overrides[flag.removeprefix(_PREFIX)] = text
        return flags, overrides


def split_config_flag(flag: str) -> tuple[Path, str]:
    """Finds the file and the variant that `FILE[:VARIANT]` names."""
    name, colon, variant = flag.rpartition(":")
    if not colon or Path(flag).is_file():
        name, variant = flag, ""
    packaged = {x.stem: x for folder in _CONFIG_FOLDERS for x in folder.glob("*.py")}
    path = Path(name).expanduser()
    if path.is_file():
        return path, variant
    if name in packaged:
        return packaged[name], variant
    raise InputError(
        f"There is no config file {name}. Give a path, or a packaged config's name: "
        f"{', '.join(sorted(packaged))}."
    )


def load_config(path: Path, variant: str = "") -> ConfigDict:
    """Runs a config file and calls its `get_config`."""
    try:
        get_config = runpy.run_path(str(path))["get_config"]
        config = get_config(variant) if variant else get_config()
        # Through the base, so that a field it lacks is refused and none is missing.
        complete = base_config()
        complete.update_from_flattened_dict(flatten(config))
    except InputError:
        raise
    except Exception as error:  # The file is the user's code.
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {x.lineno}" for x in frames if x.filename == str(path)]
        cause = " ".join(str(error).split())
        raise InputError(
            f"{path}{lines[-1] if lines else ''}: {type(error).__name__}: {cause}\n"
            "A config file's get_config(variant='') returns an edited "
            "hrt_jax.config.base_config()."
        ) from error
    return complete


def with_overrides(config: ConfigDict, overrides: dict[str, str]) -> ConfigDict:
    fields = flatten(config)
    for field, text in overrides.items():
        if field not in fields:
            raise InputError(
                f"The config has no field {field}. {_suggest(field, list(fields))}"
            )
        value = _convert(field, text, type(fields[field]))
        config.update_from_flattened_dict({field: value})
    return config


def _convert(field: str, text: str, kind: type) -> Any:
    try:
        return _BOOLEANS[text.lower()] if kind is bool else kind(text)
    except (KeyError, ValueError) as error:
        wanted = {bool: "true or false", int: "a whole number", float: "a number"}[kind]
        raise InputError(f"{_PREFIX}{field} takes {wanted}, not {text!r}.") from error


def _suggest(typed: str, known: list[str]) -> str:
    same_ending = [x for x in known if x.endswith("." + typed.lstrip("-"))]
    close = same_ending or difflib.get_close_matches(typed, known, n=1)
    return f"Did you mean {close[0]}?" if close else "See --help."
