"""Run the commands as a user would: in this process, which is quick, or in one of their own."""

import contextlib
import io
import logging
import runpy
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

CONF = Path(__file__).parent / "conf"
TINY = (f"--config-dir={CONF}", "model=tiny_3dssd", "logger=csv")
FEW_FRAMES = ("data.train_frames=4", "data.val_frames=1")


@dataclass
class Outcome:
    status: int
    output: str

    def succeeded(self):
        assert self.status == 0, self.output
        return self

    def refused(self, *words):
        assert self.status == 2, self.output
        assert "Traceback" not in self.output
        assert "Error executing job" not in self.output
        for word in words:
            assert str(word) in self.output
        return self


def run(command, *arguments):
    output, status = io.StringIO(), 0
    with (
        mock.patch.object(sys, "argv", [command, *map(str, arguments)]),
        mock.patch.object(logging.getLogger("pcdet_lite"), "handlers", []),
        mock.patch.dict("os.environ"),
        contextlib.redirect_stdout(output),
        contextlib.redirect_stderr(output),
    ):
        try:
            runpy.run_module(f"pcdet_lite.{command}", run_name="__main__")
        except SystemExit as stop:
            status = stop.code or 0
    return Outcome(status, output.getvalue())


def launch(command, *arguments, **options):
    line = [sys.executable, "-m", f"pcdet_lite.{command}", *map(str, arguments)]
    done = subprocess.run(line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=300, **options)
    return Outcome(done.returncode, done.stdout)
