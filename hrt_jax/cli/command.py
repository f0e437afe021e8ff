"""What every command does before and after its work."""

import functools
import io
import logging
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import NoReturn

import jax
from PIL import Image

from hrt_jax.compute.allocator import reuse_freed_memory
from hrt_jax.errors import InputError
from hrt_jax.io.storage import cache_dir

Arguments = Sequence[str] | None


def command(work: Callable[[Arguments], None]) -> Callable[..., None]:
    """Prepares the process, and shows the user's faults without a traceback."""

    @functools.wraps(work)
    def main(argv: Arguments = None) -> None:
        _prepare()
        try:
            work(argv)
        except BrokenPipeError:  # As after `| head`. Python flushes again at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(141)
        except (InputError, OSError) as error:
            _leave(f"error: {error}")
        except KeyboardInterrupt:
            print(
                "\nStopped. What was stored is kept for the same command.",
                file=sys.stderr,
            )
            _leave(130)
        except jax.errors.JaxRuntimeError as error:
            if not jax.distributed.is_initialized():
                raise
            _leave(f"error: {error}\nIf another process has stopped, it says why.")

    return main


def _prepare() -> None:
    reuse_freed_memory()
    Image.MAX_IMAGE_PIXELS = None  # `open_image` checks our own, higher limit.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(cache_dir() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    # Such an entry only costs a compilation, and the cache may be read-only or full.
    warnings.filterwarnings("ignore", "Error .* persistent compilation cache")
    # Orbax logs tracebacks of the faults that it also raises, and its other writes
    # then report to a loop that has closed.
    for name in ("absl", "asyncio"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    sys.unraisablehook = _report_unless_late


def _report_unless_late(fault: "sys.UnraisableHookArgs") -> None:
    if str(fault.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(fault)


def _leave(status: int | str) -> NoReturn:
    if not jax.distributed.is_initialized():
        sys.exit(status)
    # At a usual exit JAX waits for the other processes, which wait for this one.
    if isinstance(status, str):
        print(status, file=sys.stderr, flush=True)
    os._exit(1 if isinstance(status, str) else status)
