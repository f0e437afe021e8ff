"""Keeps the logs of Orbax and tensorflow-datasets out of the program that calls us."""

import contextlib
import logging
from collections.abc import Iterator

from absl import logging as absl_logging


@contextlib.contextmanager
def without_absl_logs() -> Iterator[None]:
    """Drops absl's logs, which warn of normal events and repeat raised errors."""
    logger, handler = absl_logging.get_absl_logger(), logging.NullHandler()

    def drop(record: logging.LogRecord) -> bool:
        return False

    logger.addFilter(drop)
    # Without a handler there, absl would set up the program's logging its own way.
    logging.root.addHandler(handler)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)
        logger.removeFilter(drop)
