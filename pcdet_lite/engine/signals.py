"""The processes that we start, for a sweep's job or a further rank, never outlive the one that started them."""

import os
import signal
import threading
import time

PARENT_VARIABLE = "PCDET_PARENT_PID"
# What schedulers send before they kill. They send it to every process of a job.
STOP_SIGNALS = (signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)
STOPPED = 128 + signal.SIGTERM  # the exit status after any of them
INTERRUPTED = 128 + signal.SIGINT  # and after Ctrl-C


def lifeline() -> dict[str, str]:
    """The environment that ties a child command to this process."""
    return {PARENT_VARIABLE: str(os.getpid())}


def exit_with_parent() -> None:
    if parent := os.environ.pop(PARENT_VARIABLE, None):
        threading.Thread(target=_exit_after, args=[int(parent)], daemon=True).start()


def _exit_after(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
