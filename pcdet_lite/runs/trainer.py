"""Lightning's Trainer, set up for our loaders and checkpoints."""

import inspect
import logging
import sys
import warnings
from collections.abc import Sequence

from lightning import Callback, Trainer
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.fabric.utilities.warnings import PossibleUserWarning
from lightning.pytorch.callbacks import Checkpoint, TQDMProgressBar
from lightning.pytorch.loggers import Logger

from pcdet_lite.runs.build import build, checked_arguments, refuse_unknown
from pcdet_lite.runs.checkpoint import AtomicCheckpointIO
from pcdet_lite.runs.config import Config
from pcdet_lite.runs.folder import RunFolder
from pcdet_lite.structures import UserError

log = logging.getLogger(__name__)

OURS = ("logger", "plugins", "default_root_dir", "enable_checkpointing", "use_distributed_sampler")


def make_trainer(section: Config, folder: RunFolder, callbacks: Sequence[Callback], loggers: list[Logger]) -> Trainer:
    _quieten_lightning()
    refuse_unknown(section, [name for name in inspect.signature(Trainer).parameters if name not in OURS], "trainer")
    settings = {"enable_model_summary": False} | checked_arguments(Trainer, build(section, "trainer"), "trainer")
    callbacks = [*callbacks, *(settings.pop("callbacks", None) or [])]
    if settings.get("enable_progress_bar", True):
        callbacks.append(TQDMProgressBar(refresh_rate=1 if sys.stdout.isatty() else 50))
    try:
        return Trainer(
            **settings,
            callbacks=callbacks,
            logger=loggers or False,
            plugins=[AtomicCheckpointIO()],
            default_root_dir=folder.path,
            enable_checkpointing=any(isinstance(callback, Checkpoint) for callback in callbacks),
            use_distributed_sampler=False,
        )
    except (MisconfigurationException, ValueError, TypeError) as error:
        raise UserError(f"The trainer's settings do not work: {error}") from error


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


def _quieten_lightning() -> None:
    """Its tips and its warnings about workers, resuming and our own folder do not apply here."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", category=PossibleUserWarning)
    for message in ("Experiment logs directory", ".*LeafSpec"):
        warnings.filterwarnings("ignore", message=message)
