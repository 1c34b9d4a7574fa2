"""Notices about files that are read again in every epoch, and come by the thousand."""

import logging
from pathlib import Path

_given: set[tuple[Path, str]] = set()


def warn_once(path: Path, topic: str, message: str) -> None:
    """Warn about the first file of a folder that raises this topic."""
    if (path.parent, topic) not in _given:
        _given.add((path.parent, topic))
        logging.getLogger(__name__).warning("%s: %s", path, message)
