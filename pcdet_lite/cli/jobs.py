"""One job of a sweep. It runs as a command of its own, so that it has its own ranks and W&B run, and fails alone."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from pcdet_lite.cli.arguments import prepare
from pcdet_lite.config.nested import Config, key_of
from pcdet_lite.engine.signals import STOP_SIGNALS, STOPPED, lifeline

# A sweep may be resumed with other values of these. Any other would make it another job under the same number.
MAY_CHANGE = (
    "checkpoint_every", "data.cache_dir", "data.num_workers", "logger", "monitor", "patience", "resume", "run_dir",
    "sweep", "trainer",
)  # fmt: skip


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

        if os.environ.get("SLURM_PROCID", "0") == "0":
            write_json(folder / "job.json", asdict(self))


def run_job(config: Config, overrides: Sequence[str], flags: Sequence[str]) -> float | None:
    """The job's score, which sweepers optimise, or None if it failed."""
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
    status, stopped = _wait_for(command, {"WANDB_RUN_GROUP": folder.parent.name, **os.environ, **lifeline()})

    scores = folder / "metrics.json"
    score = json.loads(scores.read_bytes()).get(job.monitor) if status == 0 and scores.exists() else None
    replace(job, status=status, score=score).write(folder)
    if stopped is not None:
        if callable(signal.getsignal(stopped)):
            signal.raise_signal(stopped)  # submitit's handler requeues, now that the job has saved
        sys.exit(STOPPED)
    return score


def _changes(earlier: Job, job: Job) -> list[str]:
    keys = (key for key in earlier.overrides | job.overrides if not {key, key.split(".")[0]} & set(MAY_CHANGE))
    return [key for key in keys if earlier.overrides.get(key) != job.overrides.get(key)]


def _wait_for(command: list[str], environment: dict[str, str]) -> tuple[int, int | None]:
    """The exit status, and the last stop signal that was passed on to the command."""
    received: list[int] = []
    with subprocess.Popen(command, env=environment) as process:

        def pass_on(number: int, frame: object) -> None:
            received.append(number)
            process.terminate()

        handlers = {number: signal.signal(number, pass_on) for number in STOP_SIGNALS}
        try:
            process.wait()
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
    return process.returncode, received[-1] if received else None
