"""Finds and runs config files, and runs the files of `--code`."""

import contextlib
import runpy
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from hrt_jax.config.base import as_recipe, base_config, completed, with_changes
from hrt_jax.errors import InputError
from hrt_jax.settings import flatten

_PACKAGE = Path(__file__).parents[1]
# A wheel has the configs inside the package; a checkout has them beside it.
_CONFIG_FOLDERS = (_PACKAGE / "configs", _PACKAGE.parent / "configs")
_CONTRACT = (
    "\nA config file's get_config(variant='') returns an edited "
    "hrt_jax.config.base_config()."
)


def _packaged() -> dict[str, Path]:
    return {x.stem: x for folder in _CONFIG_FOLDERS for x in folder.glob("*.py")}


def find_config(flag: str) -> tuple[Path, str]:
    """Finds the file and the variant that `FILE[:VARIANT]` names."""
    name, colon, variant = flag.rpartition(":")
    if not colon or Path(flag).is_file():
        name, variant = flag, ""
    packaged = _packaged()
    path = Path(name).expanduser()
    if path.is_file():
        return path, variant
    if name in packaged:
        return packaged[name], variant
    raise InputError(
        f"There is no config file {name}. Give a path, or a packaged config's name: "
        f"{', '.join(sorted(packaged))}."
    )


def load_config(
    name: str | Path, changes: Mapping[str, Any] | None = None
) -> ConfigDict:
    """The config that `--config NAME` gives, such as `custom` or `cub:released`.

    `changes` sets fields by their dotted names.
    """
    path, variant = find_config(str(name))
    with _users_code(path, _CONTRACT):
        config = completed(_run(path, variant))
    is_packaged = path in _packaged().values()
    as_recipe(config, None if is_packaged else _nearest_recipe(config, variant))
    return with_changes(config, changes or {})


def run_code(path: Path) -> dict[str, Any]:
    """Runs a Python file that the user has named, and returns its global names."""
    if not (path := path.expanduser()).is_file():
        raise InputError(f"There is no file {path}. Check --code.")
    with _users_code(path):
        return runpy.run_path(str(path))


@contextlib.contextmanager
def _users_code(path: Path, hint: str = "") -> Iterator[None]:
    """Turns an exception into a message that names its line in `path`."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {x.lineno}" for x in frames if x.filename == str(path)]
        cause = " ".join(str(error).split())
        raise InputError(
            f"{path}{lines[-1] if lines else ''}: {type(error).__name__}: {cause}{hint}"
        ) from error


def _run(path: Path, variant: str) -> ConfigDict:
    get_config = runpy.run_path(str(path))["get_config"]
    return get_config(variant) if variant else get_config()


def _nearest_recipe(config: ConfigDict, variant: str) -> dict[str, Any]:
    """The settings that a user's file keeps of a packaged one, if it keeps most."""
    own, base = flatten(config).items(), flatten(base_config()).items()
    kept = [set[tuple[str, Any]]()]
    for path in _packaged().values():
        with contextlib.suppress(InputError):  # It may lack the variant.
            settings = flatten(_run(path, variant)).items() - base
            if len(settings & own) >= 2 / 3 * len(settings):
                kept.append(settings & own)
    most = max(kept, key=len)
    return dict(most)
