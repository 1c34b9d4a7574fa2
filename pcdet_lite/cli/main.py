"""What every command does around its job: compose the config with Hydra, and exit cleanly on a user's mistake."""

import ctypes
import gc
import logging
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, NoReturn

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig

from pcdet_lite.api.jobs import run_request
from pcdet_lite.api.notices import NoticeHandler
from pcdet_lite.cli.arguments import job_flags, prepare
from pcdet_lite.cli.jobs import run_job
from pcdet_lite.config.compose import hydra_errors, request_of
from pcdet_lite.config.nested import CONF_DIR, key_of
from pcdet_lite.engine.signals import INTERRUPTED, exit_with_parent
from pcdet_lite.structures import UserError

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
LARGEST_KEPT_BLOCK, MOST_KEPT = 256 << 20, (2 << 30) - 1  # bytes
USUAL_NOTICE = 120  # seconds between a scheduler's signal and its kill, if the launcher does not say


class Sweeping(Callback):
    """Only a callback sees a sweep's config before its jobs. Hydra does not call it again if the sweep fails."""

    until_exit = ExitStack()

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        from pcdet_lite.cli.sweep import sweeping

        try:
            self.until_exit.enter_context(sweeping(config))
        except UserError as error:  # Hydra would turn it into a warning
            _refuse(str(error))


def run_command(name: str) -> None:
    """Run the job of this name with the settings in `sys.argv`."""
    # Before torch loads: spinning threads would fight the loader workers for the cores.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ["HYDRA_FULL_ERROR"] = "1"  # or Hydra catches every error itself, and exits 1
    gc.set_threshold(50_000)  # the usual 700 walks all that torch has imported, again and again
    keep_freed_memory()
    exit_with_parent()
    _show_notices()
    try:
        sys.argv[1:] = prepare(sys.argv[1:])
    except ValueError as error:
        _refuse(str(error))

    flags = job_flags(sys.argv[1:])

    @hydra.main(config_path=str(CONF_DIR), config_name=name, version_base="1.3")
    def main(composed: DictConfig) -> Any:
        job = HydraConfig.get()
        if job.mode == RunMode.MULTIRUN and "run_dir" in composed:
            composed.run_dir = job.runtime.output_dir
        if job.mode == RunMode.MULTIRUN and name == "train":
            notice = job.launcher.get("signal_delay_s", USUAL_NOTICE)
            return run_job(request_of(name, composed, ()).config, job.overrides.task, flags, notice)
        with _clean_exit():  # inside Hydra, which would print the rewritten arguments first
            search_path = [override for override in job.overrides.hydra if key_of(override) == "hydra.searchpath"]
            request = request_of(name, composed, [*search_path, *job.overrides.task])
            # A config file of the user's own, as a run saves it, states its model.
            run_request(name, request if job.job.config_name == name else replace(request, with_model=None))
        return None

    with _clean_exit(), Sweeping.until_exit:
        main()


@contextmanager
def _clean_exit() -> Iterator[None]:
    """End with one message, and no traceback, on a user's mistake or on Ctrl-C."""
    try:
        with hydra_errors():
            yield
    except UserError as error:
        _refuse(str(error))
    except KeyboardInterrupt:
        print("\nInterrupted. Run the same command again to go on.", file=sys.stderr)
        sys.exit(INTERRUPTED)


def _show_notices() -> None:
    logger = logging.getLogger("pcdet_lite")
    logger.setLevel(logging.INFO)
    logger.handlers = [NoticeHandler()]


def _refuse(message: str) -> NoReturn:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(2)


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel at once, so a CPU step would page all its activations in anew."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, LARGEST_KEPT_BLOCK)
        libc.mallopt(M_TRIM_THRESHOLD, MOST_KEPT)
