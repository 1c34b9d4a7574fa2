"""Lightning's Trainer, set up for our loaders and checkpoints."""

import inspect
import io
import logging
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import torch
from lightning import Callback, Trainer
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.fabric.utilities.warnings import PossibleUserWarning
from lightning.pytorch.callbacks import Checkpoint, ProgressBar
from lightning.pytorch.plugins import TorchCheckpointIO
from lightning.pytorch.profilers import AdvancedProfiler, Profiler, PyTorchProfiler, SimpleProfiler
from lightning.pytorch.strategies import Strategy

from pcdet_lite.checkpoints.load import read_content
from pcdet_lite.config.instantiate import instantiate, refuse_unknown, validate, validate_arguments
from pcdet_lite.config.nested import Config
from pcdet_lite.engine.callbacks.progress import RunProgress
from pcdet_lite.engine.hardware import HARDWARE_KEYS, check_cluster, check_devices, cluster_plugins
from pcdet_lite.engine.sync_batchnorm import SyncBatchNorm
from pcdet_lite.io.files.atomic import atomic_write
from pcdet_lite.lightning_compat import disable_signal_handlers
from pcdet_lite.structures import UserError

log = logging.getLogger(__name__)

OURS = ("logger", "plugins", "default_root_dir", "enable_checkpointing", "use_distributed_sampler")
# Geometry needs float32, which the `-true` modes would take from the points.
Precision = Literal["32-true", "bf16-mixed", "16-mixed", "32", 32, "bf16", "16", 16]
Strategies = Literal["auto", "ddp", "ddp_find_unused_parameters_true", "ddp_find_unused_parameters_false"]


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning writes through the system's temporary folder, where a full disk can cost the old checkpoint too."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        content = io.BytesIO()  # torch's own file writer hides the reason for a failure
        torch.save(checkpoint, content)
        try:
            with atomic_write(path) as temporary, temporary.open("wb") as file:
                file.write(content.getbuffer())
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise UserError(f"Cannot save {path}: {error.strerror}. Any earlier checkpoint is intact.") from error

    def load_checkpoint(self, path: Any, map_location: Any = None, weights_only: bool | None = None) -> dict[str, Any]:
        return read_content(Path(path))  # so that a resumed run is migrated too


def make_strategy(section: Config) -> Strategy:
    """Which rank this process is, of how many, before there is anything to train."""
    settings = _checked_settings(section)
    check_devices(settings.get("accelerator", "auto"), settings.get("devices", "auto"))
    trainer = _trainer({key: settings[key] for key in HARDWARE_KEYS if key in settings}, [], [])
    check_cluster(trainer)
    return trainer.strategy


def make_trainer(section: Config, folder: Path, callbacks: Sequence[Callback]) -> Trainer:
    settings = _checked_settings(section)
    callbacks = [*callbacks, *(settings.pop("callbacks", None) or [])]
    if settings.get("enable_progress_bar", True) and not any(isinstance(each, ProgressBar) for each in callbacks):
        callbacks.append(RunProgress())
    synced = [SyncBatchNorm()] if settings.pop("sync_batchnorm", False) else []
    if isinstance(settings.get("profiler"), str):
        settings["profiler"] = _profiler(settings["profiler"], folder / "profile")
    settings["default_root_dir"] = folder
    return _trainer(settings, callbacks, [AtomicCheckpointIO(), *synced])


def reach_total_batch(total: int, batch_size: int, processes: int) -> tuple[int, int]:
    """The batch per device, at most `batch_size`, and the batches to accumulate, that make `total` a step."""
    if total % processes:
        raise UserError(
            f"total_batch_size is {total}, which {processes} devices cannot share evenly.\n"
            "Use another number of devices, or change total_batch_size."
        )
    share = total // processes
    fitting = max(size for size in range(1, batch_size + 1) if share % size == 0)
    log.info(
        f"{total} frames a step: {fitting} at a time on {processes} device(s), accumulated {share // fitting} times."
    )
    return fitting, share // fitting


def _checked_settings(section: Config) -> dict[str, Any]:
    refuse_unknown(section, [name for name in inspect.signature(Trainer).parameters if name not in OURS], "trainer")
    validate(Precision, section.get("precision", "32-true"), "trainer.precision")
    validate(Strategies, section.get("strategy", "auto"), "trainer.strategy")
    return validate_arguments(Trainer, instantiate(section, "trainer"), "trainer")


class _OpProfiler(PyTorchProfiler):
    """Sorts by an op's own time. By total time, the table would hold little but Lightning's hooks."""

    AVAILABLE_SORT_KEYS = {"self_cpu_time_total", "self_cuda_time_total"}  # noqa: RUF012


def _profiler(name: str, folder: Path) -> Profiler:
    if validate(Literal["pytorch", "simple", "advanced"], name, "trainer.profiler") != "pytorch":
        return (SimpleProfiler if name == "simple" else AdvancedProfiler)(folder, "profile")
    order = "self_cuda_time_total" if torch.cuda.is_available() else "self_cpu_time_total"
    return _OpProfiler(folder, "profile", row_limit=40, sort_by_key=order, record_module_names=False)


def _trainer(settings: dict[str, Any], callbacks: list[Callback], plugins: list[Any]) -> Trainer:
    _quieten_lightning()
    settings.setdefault("enable_model_summary", False)
    try:
        trainer = Trainer(
            **settings,
            callbacks=callbacks,
            logger=False,
            plugins=[*plugins, *cluster_plugins()],
            enable_checkpointing=any(isinstance(callback, Checkpoint) for callback in callbacks),
            use_distributed_sampler=False,
        )
    except (MisconfigurationException, RuntimeError, TypeError, ValueError) as error:
        raise UserError(f"The trainer's settings do not work: {error}") from error
    disable_signal_handlers(trainer)
    return trainer


def _quieten_lightning() -> None:
    """Its tips and its warnings about workers, resuming and our own folder do not apply here."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", category=PossibleUserWarning)
    for message in (".*LeafSpec", ".*but have no logger configured"):
        warnings.filterwarnings("ignore", message=message)
