"""Notices about files that are read again in every epoch, and come by the thousand."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

Notice = tuple[Path, str, str]  # the arguments of `warn_once`

_given: set[tuple[Path, str]] = set()
_held: ContextVar[list[Notice] | None] = ContextVar("held", default=None)


def warn_once(path: Path, topic: str, message: str) -> None:
    """Warn about the first file of a folder that raises this topic."""
    if (path.parent, topic) in _given:
        return
    if (held := _held.get()) is not None:
        held.append((path, topic, message))
    else:
        _given.add((path.parent, topic))
        logging.getLogger(__name__).warning("%s: %s", path, message)


@contextmanager
def held_notices() -> Iterator[list[Notice]]:
    """Collect notices and give none. A worker hands them to its parent, which alone knows what has been said."""
    notices: list[Notice] = []
    token = _held.set(notices)
    try:
        yield notices
    finally:
        _held.reset(token)
