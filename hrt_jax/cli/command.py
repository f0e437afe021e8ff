"""What every command does before and after its work."""

import functools
import io
import logging
import os
import sys
from collections.abc import Callable, Sequence

import jax

from hrt_jax.allocator import reuse_freed_memory
from hrt_jax.errors import InputError
from hrt_jax.storage import cache_dir

Arguments = Sequence[str] | None


def command(work: Callable[[Arguments], None]) -> Callable[..., None]:
    """Prepares the process, and shows the user's faults without a traceback."""

    @functools.wraps(work)
    def main(argv: Arguments = None) -> None:
        reuse_freed_memory()
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
        if not jax.config.values["jax_compilation_cache_dir"]:
            jax.config.update(
                "jax_compilation_cache_dir", str(cache_dir() / "compiled")
            )
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        # Orbax logs tracebacks of the faults that it also raises.
        logging.getLogger("absl").setLevel(logging.CRITICAL)
        try:
            work(argv)
        except BrokenPipeError:  # As after `| head`. Python flushes again at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(141)
        except (InputError, OSError) as error:
            sys.exit(f"error: {error}")
        except KeyboardInterrupt:
            print(
                "\nStopped. What was stored is kept for the same command.",
                file=sys.stderr,
            )
            sys.exit(130)

    return main
