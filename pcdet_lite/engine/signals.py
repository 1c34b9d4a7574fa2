"""The signals that stop a run, and the tie that ends a child process with its parent."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

PARENT_VARIABLE = "PCDET_PARENT_PID"
# What schedulers send before they kill. They send it to every process of a job.
STOP_SIGNALS = (signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)
STOPPED = 128 + signal.SIGTERM  # the exit status after any of them
INTERRUPTED = 128 + signal.SIGINT  # and after Ctrl-C


def exit_status(number: int | None) -> int:
    return INTERRUPTED if number == signal.SIGINT else STOPPED


@contextmanager
def handling_stops(handle: Callable[[int], None]) -> Iterator[None]:
    """Call `handle` on a scheduler's signal or the first Ctrl-C. A second Ctrl-C interrupts as usual."""

    def handler(number: int, frame: object) -> None:
        if number == signal.SIGINT:
            signal.signal(number, signal.default_int_handler)
        handle(number)

    numbers = list(STOP_SIGNALS)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # a background job ignores it
        numbers.append(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread():  # only that one may set handlers
        numbers = []
    earlier = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier_handler in earlier.items():
            signal.signal(number, earlier_handler)


def lifeline() -> dict[str, str]:
    """The environment that ties a child command to this process."""
    return {PARENT_VARIABLE: str(os.getpid())}


def exit_with_parent() -> None:
    """Start a thread that ends this process when its parent dies. Does nothing unless PCDET_PARENT_PID is set."""
    if parent := os.environ.pop(PARENT_VARIABLE, None):
        threading.Thread(target=_exit_after, args=[int(parent)], daemon=True).start()


def _exit_after(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
