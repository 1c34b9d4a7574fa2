"""Run each check in a process of its own, go on after a failure, and write one report."""

import argparse
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import torch

MOST_LINES = 60


class Step(NamedTuple):
    title: str
    command: list[str] | str  # or the reason why it cannot run
    seconds: int  # that it may take. What it leaves is handed on.


def steps(work, stand_in):
    """The quick and decisive ones first."""
    python, cards = [sys.executable, "-m"], torch.cuda.device_count()
    module = [*python, "tests.stand_in"] if stand_in else python
    bench = [*module, "scripts.bench.gpu"]
    size = ["--tiny"] * stand_in
    tests = [*python, "pytest", "-m", "gpu", "-q", "--tb=line", "-p", "no:cacheprovider"]
    workers = f"--numprocesses={min(os.cpu_count() or 1, 4)}"
    sanitizer = ["compute-sanitizer", "--error-exitcode=1", *python, "pcdet_lite.check"]
    ddp = [*python, "pcdet_lite.train", "trainer=ddp", "trainer.devices=2", "trainer.max_steps=20", "logger=csv"]
    return [
        Step("Installation and ops", [*module, "pcdet_lite.check"], 50),
        Step("The published models, in each precision", [*bench, "training", *size], 170),
        Step("Tests", [*tests, workers], 150),
        Step("compute-sanitizer", sanitizer if cards and shutil.which(sanitizer[0]) else "It is not installed.", 50),
        Step("NCCL", [*ddp, "report=false", f"run_dir={work}/ddp"] if cards > 1 else "It needs two cards.", 60),
        Step("Ops beside plain PyTorch", [*bench, "ops", *size], 35),
        Step("Steps beside plain PyTorch", [*bench, "steps", *size], 55),
    ]


def run(command, seconds):
    """The verdict and the output. A step that is out of time is ended with all its processes."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "errors": "replace"}
    environment = os.environ | {"PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(command, env=environment, start_new_session=True, **pipes) as process:
        try:
            output, _ = process.communicate(timeout=seconds)
        except (subprocess.TimeoutExpired, KeyboardInterrupt) as stop:
            os.killpg(process.pid, signal.SIGKILL)
            if isinstance(stop, KeyboardInterrupt):
                raise
            return "OUT OF TIME", process.communicate()[0]
    return "passed" if process.returncode == 0 else f"FAILED with status {process.returncode}", output


def check(title, steps, path):
    """Returns whether all that ran passed. The report is whole after each step."""
    rows, sections, deadline, passed = [], [], time.monotonic(), True
    for step in steps:
        start, deadline = time.monotonic(), deadline + step.seconds
        if isinstance(step.command, str):
            verdict = f"not run. {step.command}"
        else:
            verdict, output = run(step.command, max(deadline - start, 1))
            lines = [f"$ {shlex.join(step.command)}", *output.splitlines()[-MOST_LINES:]]
            sections += ["", f"## {step.title}", "", *(f"    {line}" for line in lines)]
            passed &= verdict == "passed"
        rows.append(f"| {step.title} | {verdict} | {time.monotonic() - start:.0f} |")
        print(rows[-1], flush=True)
        head = [f"# {title}", "", "| Step | Result | Seconds |", "|---|---|---|"]
        path.write_text("\n".join([*head, *rows, *sections, ""]), encoding="utf-8")
    return passed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path(time.strftime("runs/gpu_check_%Y-%m-%d_%H-%M-%S.md")))
    parser.add_argument("--stand-in", action="store_true", help="rehearse on the CPU, with tiny models")
    arguments = parser.parse_args()
    if not (arguments.stand_in or torch.cuda.is_available()):
        parser.error(f"torch {torch.__version__} sees no GPU. `pcdet-lite check` says more.")
    if arguments.output.exists():
        parser.error(f"{arguments.output} exists. Choose another --output.")
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    card = "the stand-in, which is no GPU" if arguments.stand_in else torch.cuda.get_device_name()
    with tempfile.TemporaryDirectory() as work:
        title = f"pcdet-lite on {card}, with torch {torch.__version__}"
        passed = check(title, steps(work, arguments.stand_in), arguments.output)
    print(f"Report: {arguments.output.absolute()}")
    sys.exit(not passed)


if __name__ == "__main__":
    main()
