"""The table of jobs. Each has a command module, a YAML file in conf/ and a function in `pcdet_lite.api`."""

import importlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pcdet_lite.api.notices import notices_shown
from pcdet_lite.config.nested import Request
from pcdet_lite.engine.signals import INTERRUPTED


class Job(NamedTuple):
    module: str  # in this package; its `run(request)` does the job
    summary: str


JOBS = {
    "check": Job("checking", "Check the installation, or a dataset before you train on it"),
    "train": Job("training", "Train a model"),
    "evaluate": Job("evaluation", "Score a checkpoint, or a folder of result files"),
    "predict": Job("prediction", "Run a checkpoint on scans, and write its results"),
    "extract": Job("extraction", "Write the scans of a ROS bag or an MCAP file as PCD"),
    "convert": Job("conversion", "Turn another toolbox's checkpoint into one of ours"),
    "export": Job("exporting", "Write a detector as ONNX, to run without pcdet-lite"),
}


def run_request(name: str, request: Request) -> Any:
    """Do a job. Its module, and torch with it, loads only now, so that `--help` is quick."""
    return importlib.import_module(f"pcdet_lite.api.{JOBS[name].module}").run(request)


def call(name: str, keys: Mapping[str, Any], overrides: Mapping[str, Any] | None, config_dir: str | Path | None) -> Any:
    """Do a job for a Python caller. A key that is None keeps its default."""
    from pcdet_lite.config.compose import compose_request
    from pcdet_lite.models.serialization import to_builtins

    settings: dict[str, Any] = {}
    for key, value in [*(item for item in keys.items() if item[1] is not None), *(overrides or {}).items()]:
        section = isinstance(value, Mapping) and "." not in key  # as in trainer={"max_epochs": 1}
        settings |= {f"{key}.{inner}": item for inner, item in value.items()} if section else {key: value}
    try:
        with notices_shown():
            return run_request(name, compose_request(name, to_builtins(settings), config_dir))
    except SystemExit as stop:
        if stop.code == INTERRUPTED:
            raise KeyboardInterrupt from None
        raise
