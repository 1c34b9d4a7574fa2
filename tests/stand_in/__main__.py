"""Run a module with the stand-in plugged in: `python -m tests.stand_in MODULE [ARGUMENT...]`."""

import runpy
import sys
import tempfile
from pathlib import Path

from tests.ops.shim import Shim
from tests.stand_in import StandIn

if __name__ == "__main__":
    sys.argv = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        shim = Shim(Path(folder))
        try:
            with StandIn(shim).plugged_in() as gpu, gpu.quickly():
                runpy.run_module(sys.argv[0], run_name="__main__")
        finally:
            shim.close()
