"""What every command does around its job: compose the config with Hydra, and exit cleanly on a user's mistake."""

import ctypes
import logging
import os
import platform
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NoReturn, cast

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from pcdet_lite.cli.arguments import job_flags, key_of, prepare
from pcdet_lite.cli.jobs import run_job
from pcdet_lite.config.nested import CONF_DIR, Config, Request
from pcdet_lite.engine.signals import exit_with_parent

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
LARGEST_KEPT_BLOCK, MOST_KEPT = 256 << 20, (2 << 30) - 1  # bytes


class Sweeping(Callback):
    """Only a callback sees a sweep's config before its jobs. Hydra does not call it again if the sweep fails."""

    until_exit = ExitStack()

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        from pcdet_lite.cli.sweep import sweeping
        from pcdet_lite.structures import UserError

        try:
            self.until_exit.enter_context(sweeping(config))
        except UserError as error:  # Hydra would turn it into a warning
            _refuse(str(error))


def run_command(name: str, task: Callable[[Request], Any]) -> None:
    # Before torch loads: spinning threads would fight the loader workers for the cores.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ["HYDRA_FULL_ERROR"] = "1"  # or Hydra catches every error itself, and exits 1
    keep_freed_memory()
    exit_with_parent()
    _show_notices()
    try:
        sys.argv[1:] = prepare(sys.argv[1:])
    except ValueError as error:
        _refuse(str(error))

    flags = job_flags(sys.argv[1:])

    @hydra.main(config_path=str(CONF_DIR), config_name=name, version_base="1.3")
    def main(config: DictConfig) -> Any:
        job = HydraConfig.get()
        if name == "train" and job.mode == RunMode.MULTIRUN:
            return run_job(_request(config).config, job.overrides.task, flags)
        with _refusing():  # inside Hydra, which would print the rewritten arguments first
            return task(_request(config))

    with _refusing(), Sweeping.until_exit:
        main()


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except MissingMandatoryValue as error:
        _refuse(f"{error.full_key} is not set. Add {error.full_key}=... to the command.")
    except (HydraException, OmegaConfBaseException) as error:
        _refuse(str(error).split("\nConfig search path")[0].split("\nTo append to your config")[0].strip())
    except Exception as error:
        from pcdet_lite.structures import UserError

        if not isinstance(error, UserError):
            raise
        _refuse(str(error))


def _request(composed: DictConfig) -> Request:
    job = HydraConfig.get()
    config = cast(Config, OmegaConf.to_container(composed, resolve=True, throw_on_missing=True))
    if job.mode == RunMode.MULTIRUN and "run_dir" in config:
        config["run_dir"] = job.runtime.output_dir
    return Request(config, tuple(key_of(override) for override in job.overrides.task))


def _show_notices() -> None:
    logger = logging.getLogger("pcdet_lite")
    logger.setLevel(logging.INFO)
    logger.handlers = [logging.StreamHandler(sys.stdout)]


def _refuse(message: str) -> NoReturn:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(2)


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel at once, so a CPU step would page all its activations in anew."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, LARGEST_KEPT_BLOCK)
        libc.mallopt(M_TRIM_THRESHOLD, MOST_KEPT)
