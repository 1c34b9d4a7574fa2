"""What a sweep's job does when Slurm warns that its time is up."""

import signal
import sys
from pathlib import Path

import pytest

from pcdet_lite.cli import jobs

# It signals its parent, as Slurm would, and then waits as if for W&B's uploads.
STUCK = """
import os, signal, sys, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
time.sleep(0.5)
for name in sys.argv[1:]:
    os.kill(os.getppid(), signal.Signals[name])
time.sleep(300)
"""


@pytest.mark.parametrize("order", [["SIGUSR2", "SIGTERM"], ["SIGTERM", "SIGUSR2"]])
def test_the_requeue_signal_wins_and_a_job_that_lingers_is_killed_in_time(order):
    assert jobs._wait_for([sys.executable, "-c", STUCK, *order], {}, grace=0.3) == (-signal.SIGKILL, signal.SIGUSR2)


@pytest.mark.parametrize(("task", "waits"), [("0", []), ("1", [120])])
def test_the_other_tasks_outlive_the_one_that_requeues(monkeypatch, task, waits):
    handled, slept = [], []
    monkeypatch.setenv("SLURM_PROCID", task)
    monkeypatch.setattr(jobs.time, "sleep", slept.append)
    earlier = signal.signal(signal.SIGUSR2, lambda number, frame: handled.append(number))
    try:
        with pytest.raises(SystemExit, match="143"):
            jobs._end_after(signal.SIGUSR2, Path("sweep/0"), 120)
    finally:
        signal.signal(signal.SIGUSR2, earlier)
    assert (handled, slept) == ([signal.SIGUSR2], waits)
