"""The `pcdet-lite` program, which runs `python -m pcdet_lite.COMMAND` in its own process."""

import runpy
import sys
from importlib import metadata
from pathlib import Path

from pcdet_lite.api.jobs import JOBS


def main() -> None:
    command = sys.argv[1] if len(sys.argv) > 1 else "--help"
    if command in JOBS:
        del sys.argv[1]
        sys.path.insert(0, str(Path.cwd()))  # as `python -m` does, so that plugins are found alike
        # Lightning starts further ranks from `__main__` and `sys.argv`, so both must be the command's own.
        runpy.run_module(f"pcdet_lite.{command}", run_name="__main__", alter_sys=True)
    elif command == "--version":
        print(metadata.version("pcdet-lite"))
    elif command in ("--help", "-h", "help"):
        print(_usage())
    else:
        print(f"Error: {command} is not a command.\n\n{_usage()}", file=sys.stderr)
        sys.exit(2)


def _usage() -> str:
    commands = "\n".join(f"  {name:<10}{job.summary}" for name, job in JOBS.items())
    return f"pcdet-lite COMMAND [key=value ...]\n\n{commands}\n\npcdet-lite COMMAND --help lists a command's keys."
