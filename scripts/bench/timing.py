"""Times rivals in turns, so that a change in the machine's load hits them alike."""

import ctypes
import re
import time
from pathlib import Path

import numpy as np


def race(*rivals, rounds=15, calls=3):
    """Milliseconds per call, `[rounds]` for each rival. Each turn starts with a call that is not timed."""
    times = np.zeros((len(rivals), rounds))
    for turn in range(rounds):
        for own, rival in zip(times, rivals, strict=True):
            rival()
            start = time.perf_counter()
            for _ in range(calls):
                rival()
            own[turn] = (time.perf_counter() - start) * 1e3 / calls
    return times


def peak_megabytes(job):
    """The rise in resident memory, results included."""

    def high_water():
        return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = high_water()
    result = job()
    rise = high_water() - before
    del result
    return rise


def figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def spread(values):
    """The median, then the quartiles."""
    median, low, high = map(figure, np.percentile(values, [50, 25, 75]))
    return f"{median} ({low}–{high})"


def print_table(columns, rows):
    """As Markdown, each row as soon as it is ready."""
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
