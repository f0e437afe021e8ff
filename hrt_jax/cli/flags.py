"""From a command line to a config."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from ml_collections import ConfigDict

from hrt_jax.config.base import require_field, with_changes
from hrt_jax.config.fields import all_fields, is_local
from hrt_jax.config.files import run_code
from hrt_jax.errors import InputError, suggest
from hrt_jax.training.hooks import Hook, log_to_tensorboard, summary_writer

_PREFIX = "--config."
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
RUN_HELP = "the folder of a finished run, or of a sweep"
CONFIG_HELP = (
    "a config file or the name of a packaged one (custom, cub, ...), with an optional "
    "variant: configs/cub.py:released"
)


class Parser(argparse.ArgumentParser):
    """A parser that also takes `--config.FIELD=VALUE`, and fails in one line."""

    def __init__(self, verb: str, description: str | None, *, trains: bool = True):
        """Without `trains`, the help lists only what a finished run can change."""
        fields = ", ".join(x for x in all_fields() if trains or is_local(x))
        super().__init__(
            f"hrt-jax {verb}",
            description=description,
            epilog=f"--config.FIELD=VALUE sets one of these fields: {fields}.",
            allow_abbrev=False,
        )
        self.add_argument(
            "--code",
            type=Path,
            action="append",
            default=[],
            metavar="FILE.py",
            help="first run this file, which registers your own model, routing, data "
            "set or backbone; may be repeated",
        )

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See --help.")

    def parse(
        self, argv: Sequence[str] | None
    ) -> tuple[argparse.Namespace, dict[str, str]]:
        """Returns the ordinary flags, and the text given for each config field.

        It runs the files of `--code`, and sets `flags.hooks` to their `on_epoch`s.
        """
        flags, rest = self.parse_known_intermixed_args(_joined(argv))
        overrides = {}
        for word in rest:
            flag, has_value, text = word.partition("=")
            if not flag.startswith(_PREFIX):
                known = [*self._option_string_actions]
                known += [_PREFIX + field for field in all_fields()]
                raise InputError(f"There is no flag {flag}. {suggest(flag, known)}")
            if not has_value:
                raise InputError(f"{flag} needs a value: {flag}=VALUE.")
            overrides[flag.removeprefix(_PREFIX)] = text
        files = [run_code(path) for path in flags.code]
        flags.hooks = [names["on_epoch"] for names in files if "on_epoch" in names]
        return flags, overrides


def _joined(argv: Sequence[str] | None) -> list[str]:
    """Joins `--config.FIELD VALUE`, or the value would be taken for a folder."""
    words: list[str] = []
    for word in sys.argv[1:] if argv is None else argv:
        is_open = words and words[-1].startswith(_PREFIX) and "=" not in words[-1]
        if is_open and not word.startswith("--"):
            words[-1] += f"={word}"
        else:
            words.append(word)
    return words


def parser_for_images(verb: str, description: str | None) -> Parser:
    """A parser for a command that applies a finished run to images."""
    parser = Parser(verb, description, trains=False)
    parser.add_argument("--workdir", type=Path, required=True, help=RUN_HELP)
    parser.add_argument(
        "images",
        type=Path,
        nargs="+",
        metavar="IMAGE_OR_FOLDER",
        help="image files, and folders with images below them",
    )
    return parser


def add_training_flags(parser: Parser) -> None:
    parser.add_argument("--config", required=True, help=CONFIG_HELP)
    parser.add_argument(
        "--tensorboard",
        action="store_true",
        help="log each epoch's losses to tensorboard/ in the run folder",
    )


def epoch_hook(flags: argparse.Namespace) -> Hook:
    """One hook that calls those of `--code` and `--tensorboard`."""
    hooks = list(flags.hooks)
    if flags.tensorboard:
        summary_writer()  # A missing extra is named before the first epoch.
        hooks.append(log_to_tensorboard)
    return lambda epoch: [hook(epoch) for hook in hooks]


def with_overrides(config: ConfigDict, overrides: dict[str, str]) -> ConfigDict:
    return with_changes(config, typed(overrides))


def typed(overrides: dict[str, str]) -> dict[str, Any]:
    fields = all_fields()
    for field in overrides:
        require_field(field, fields)
    return {
        x: _convert(x, text, type(fields[x].default)) for x, text in overrides.items()
    }


def _convert(field: str, text: str, kind: type) -> Any:
    try:
        return _BOOLEANS[text.lower()] if kind is bool else kind(text)
    except (KeyError, ValueError) as error:
        wanted = {bool: "true or false", int: "a whole number", float: "a number"}[kind]
        raise InputError(f"{field} takes {wanted}, not {text!r}.") from error
