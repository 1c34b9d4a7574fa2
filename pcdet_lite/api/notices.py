"""Print the package's log messages."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm


class NoticeHandler(logging.Handler):
    """Prints each message on a line of its own, above any progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            tqdm.write(self.format(record), file=sys.stdout)
            sys.stdout.flush()
        except (OSError, ValueError):  # a closed pipe, or text that the terminal cannot encode, must not end a run
            self.handleError(record)


@contextmanager
def notices_shown() -> Iterator[None]:
    """Print what a command would, unless the program has set up logging itself."""
    logger, handler = logging.getLogger("pcdet_lite"), NoticeHandler()
    level = logger.level
    if not logger.hasHandlers():
        logger.addHandler(handler)
        logger.setLevel(level or logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
