"""Commands in real processes, forked from a server that has paid for the imports once."""

import contextlib
import gc
import multiprocessing
import os
import runpy
import signal
import socket
import sys
import tempfile
import time
from pathlib import Path

import psutil
import torch

from pcdet_lite.engine.callbacks import scoring
from tests.commands import CONF, Outcome

ROOT = Path(__file__).parents[1]
PATIENCE = 400  # seconds; only a hang takes them
FAMILIES = ("tiny_3dssd", "tiny_centerpoint", "tiny_kpconv")
PRESETS = sorted(path.stem for path in (CONF / "model").glob("tiny_*.yaml"))
FIRST_PORT = 20_000 + os.getpid() % 100 * 100
PORTS = iter(range(FIRST_PORT, FIRST_PORT + 100))
TWO_RANKS = ("trainer=ddp", "trainer.accelerator=cpu", "trainer.devices=2")

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload([__name__, "pytest", "tests.preload"])


class Process:
    """A command in a process group of its own. `environment` adds variables."""

    def __init__(self, *arguments, command="train", cwd=ROOT, **environment):
        handle, self.log = tempfile.mkstemp(suffix=".log")
        os.close(handle)
        environment = {**os.environ, "PYTHONPATH": str(ROOT), **environment}
        self.process = FORKS.Process(target=_become, args=(command, arguments, environment, cwd, self.log))
        self.process.start()

    @property
    def output(self):
        return Path(self.log).read_text(encoding="utf-8", errors="replace")

    def wait(self):
        """Its outcome, once it has ended and left no process behind."""
        try:
            wait_until(lambda: self.process.exitcode is not None and not self.members(), lambda: self.output)
            return Outcome(self.process.exitcode, self.output)
        finally:
            if self.members():
                os.killpg(self.process.pid, signal.SIGKILL)
            Path(self.log).unlink()

    def members(self):
        return [process for process in psutil.process_iter() if _lives_in(process, self.process.pid)]

    def children(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def wait_for(self, path):
        wait_until(lambda: path.exists() or self.process.exitcode is not None, lambda: self.output)
        assert path.exists(), self.output


def settings(folder, model="tiny_3dssd"):
    """Three epochs of four batches, on a few small frames, with a Hazard in place."""
    return (
        f"--config-dir={CONF}",
        f"model={model}",
        "data=streets",
        "logger=csv",
        "trainer.max_epochs=3",
        "trainer.log_every_n_steps=1",
        "trainer.callbacks=[{_target_: tests.hazards.Hazard}]",
        "plugins=[tests.hazards]",
        *([f"run_dir={folder}"] if folder else []),
    )


def train(folder, *overrides, model="tiny_3dssd", **environment):
    return Process(*settings(folder, model), *overrides, **environment).wait()


def start_ranks(*arguments, count=2, **environment):
    """One process for each rank, as torchrun would start them."""
    cluster = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), **environment}
    arguments = (*arguments, *TWO_RANKS, f"trainer.devices={count}")
    return [Process(*arguments, LOCAL_RANK=str(rank), **cluster) for rank in range(count)]


def train_ranks(folder, *overrides, model="tiny_3dssd", **options):
    """The first rank's status, and the output of all."""
    outcomes = [rank.wait() for rank in start_ranks(*settings(folder, model), *overrides, **options)]
    return Outcome(outcomes[0].status, "".join(outcome.output for outcome in outcomes))


def saved(folder, name="last"):
    return torch.load(folder / "checkpoints" / f"{name}.ckpt", weights_only=True)


def free_port():
    """Below the range that the system hands out, where another test's socket could take it before it is bound."""
    for port in PORTS:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return str(port)
    raise AssertionError("No port is free.")


def wait_until(condition, explain=str):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, explain()
        time.sleep(0.05)


def _lives_in(process, group):
    try:
        return os.getpgid(process.pid) == group and process.status() != psutil.STATUS_ZOMBIE
    except (OSError, psutil.Error):
        return False


def _become(command, arguments, environment, cwd, log):
    gc.freeze()  # or each collection would copy the server's pages
    os.setsid()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # the tests may run as a background job, which ignores it
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    handle = os.open(log, os.O_WRONLY | os.O_APPEND)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(handle, stream.fileno())
    multiprocessing.set_start_method("fork", force=True)
    torch.set_num_threads(1)
    # A picture takes longer than a tiny run.
    scoring.PICTURED_FRAMES = int(environment.get("PICTURES", 0))
    scoring.draw_confusion = lambda *arguments: None
    sys.argv = [command, *map(str, arguments)]
    runpy.run_module(f"pcdet_lite.{command}", run_name="__main__", alter_sys=True)
