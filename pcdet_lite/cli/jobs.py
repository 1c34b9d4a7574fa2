"""One job of a sweep. It runs as a command of its own, so that it has its own ranks and W&B run, and fails alone."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from pcdet_lite.cli.arguments import prepare
from pcdet_lite.config.nested import Config, key_of
from pcdet_lite.engine.signals import exit_status, handling_stops, lifeline

# A sweep may be resumed with other values of these. Any other would make it another job under the same number.
MAY_CHANGE = (
    "checkpoint_every", "data.cache_dir", "data.num_workers", "logger", "monitor", "monitor_frames", "patience",
    "resume", "run_dir", "sweep", "trainer",
)  # fmt: skip
SAVING_SHARE = 0.75  # of the time between Slurm's warning and its limit; requeueing needs the rest


@dataclass(frozen=True)
class Job:
    """What a job leaves in its folder for the sweep's table, since it may have run on another machine."""

    overrides: dict[str, str]
    monitor: str
    status: int | None = None  # None until it has ended
    score: float | None = None

    @classmethod
    def read(cls, folder: Path) -> "Job":
        return cls(**json.loads((folder / "job.json").read_text(encoding="utf-8")))

    def write(self, folder: Path) -> None:
        from pcdet_lite.io.files.json_file import write_json  # it loads NumPy, which --help need not wait for

        if _is_first_task():
            write_json(folder / "job.json", asdict(self))


def run_job(config: Config, overrides: Sequence[str], flags: Sequence[str], notice: float) -> float | None:
    """Return the job's score, which sweepers optimise, or None if it failed.

    `notice` is how many seconds before its time limit the scheduler sends SIGUSR2.
    """
    folder = Path(config["run_dir"])
    job = Job({key_of(override): override.partition("=")[2] for override in overrides}, config["monitor"])
    print(f"\nJob {folder.name}: {' '.join(override.lstrip('+') for override in overrides)}", flush=True)
    if (folder / "job.json").exists() and (changed := _changes(Job.read(folder), job)):
        print(
            f"Error: {folder} holds a job with another {', '.join(changed)}. Choose another run_dir.", file=sys.stderr
        )
        sys.exit(2)
    job.write(folder)

    # A requeued job comes here again, and goes on from its own checkpoint.
    resume = "auto" if (folder / "checkpoints" / "last.ckpt").exists() else config["resume"] or "auto"
    own = prepare([f"run_dir={folder}", f"resume={resume}", "hydra.mode=RUN"])
    kept = [override for override in overrides if key_of(override) not in ("run_dir", "resume")]
    command = [sys.executable, "-m", "pcdet_lite.train", *flags, *kept, *own]
    environment = {"WANDB_RUN_GROUP": folder.parent.name, **os.environ, **lifeline()}
    status, stopped = _wait_for(command, environment, SAVING_SHARE * notice)

    scores = folder / "metrics.json"
    score = json.loads(scores.read_bytes()).get(job.monitor) if status == 0 and scores.exists() else None
    replace(job, status=status, score=score).write(folder)
    if stopped is not None:
        _end_after(stopped, folder, notice)
    return score


def _changes(earlier: Job, job: Job) -> list[str]:
    keys = (key for key in earlier.overrides | job.overrides if not {key, key.split(".")[0]} & set(MAY_CHANGE))
    return [key for key in keys if earlier.overrides.get(key) != job.overrides.get(key)]


def _wait_for(command: list[str], environment: dict[str, str], grace: float) -> tuple[int, int | None]:
    """Return the exit status, and the signal that stopped the command. After SIGUSR2 it has `grace` seconds to end."""
    received: dict[int, float] = {}  # when each first came
    with subprocess.Popen(command, env=environment) as process:

        def pass_on(number: int) -> None:
            received.setdefault(number, time.monotonic())
            process.terminate()

        with handling_stops(pass_on):
            while process.poll() is None:
                if signal.SIGUSR2 in received and time.monotonic() > received[signal.SIGUSR2] + grace:
                    process.kill()  # it may be waiting for W&B, and the requeue would be lost
                time.sleep(0.1)
    # Slurm sends SIGTERM too, but submitit requeues only on SIGUSR2.
    return process.returncode, signal.SIGUSR2 if signal.SIGUSR2 in received else next(iter(received), None)


def _end_after(number: int, folder: Path, notice: float) -> None:
    if number == signal.SIGINT:
        resume = shlex.join(["resume=auto", f"run_dir={folder.parent}"])
        print(f"To go on with the sweep, add to its command: {resume}", file=sys.stderr)
    elif callable(signal.getsignal(number)):
        signal.raise_signal(number)  # submitit's handler requeues, now that the job has saved
        if number == signal.SIGUSR2 and not _is_first_task():
            time.sleep(notice)  # under KillOnBadExit, this task's exit would kill the first before it has requeued
    sys.exit(exit_status(number))


def _is_first_task() -> bool:
    return os.environ.get("SLURM_PROCID", "0") == "0"
