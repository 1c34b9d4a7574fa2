"""Every use of Lightning's internals. Check this file before you allow a newer Lightning in pyproject.toml."""

import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from lightning import Callback, Trainer
from lightning.pytorch.plugins.environments import ClusterEnvironment

Kind = TypeVar("Kind", bound=Callback)


def find_callback(trainer: Trainer, kind: type[Kind]) -> Kind | None:
    return next((each for each in trainer.callbacks if isinstance(each, kind)), None)  # type: ignore[attr-defined]


def prepend_callback(trainer: Trainer, callback: Callback) -> None:
    trainer.callbacks.insert(0, callback)  # type: ignore[attr-defined]


def cluster_environment(trainer: Trainer) -> ClusterEnvironment:
    return trainer._accelerator_connector.cluster_environment


def disable_signal_handlers(trainer: Trainer) -> None:
    """Lightning's exit 0 without saving, start a collective on one rank, and on Slurm save in the middle of a step."""
    trainer._signal_connector.register_signal_handlers = lambda: None  # type: ignore[method-assign]


@contextmanager
def keyboard_interrupts() -> Iterator[None]:
    """Raise KeyboardInterrupt on Ctrl-C. Lightning exits with 1 instead, and ignores Ctrl-C from then on."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    except SystemExit as stop:
        if not isinstance(stop.__context__, KeyboardInterrupt):
            raise
        signal.signal(signal.SIGINT, handler)
        raise KeyboardInterrupt from None


def optimizer_stepped(trainer: Trainer, batch_idx: int) -> bool:
    """Whether this batch ended with an optimizer step, so that no gradient is half accumulated."""
    return trainer.is_last_batch or (batch_idx + 1) % trainer.accumulate_grad_batches == 0


def loop_position(trainer: Any) -> tuple[int, int]:
    """The epoch that the training loader should serve, and how many of its batches are done."""
    loop = trainer.fit_loop
    epoch = 0 if trainer.overfit_batches else loop.epoch_progress.current.processed
    return epoch, loop.epoch_loop.batch_progress.current.processed


def start_epoch_afresh(trainer: Trainer) -> None:
    """With max_steps, Lightning takes even a new epoch for an interrupted one, finds it used up, and skips it."""
    trainer.fit_loop.epoch_loop.restarting = False


def correct_saved_counters(trainer: Trainer, checkpoint: dict[str, Any]) -> None:
    """Set a checkpoint's loop counters, from which Lightning resumes, to what is really left to do."""
    loop = checkpoint["loops"]["fit_loop"]
    epochs, validation = loop["epoch_progress"], loop["epoch_loop.val_loop.batch_progress"]
    if epochs["total"]["processed"] > epochs["total"]["completed"]:  # saved at an epoch's end
        cut_short = trainer.should_stop and not trainer.is_last_batch
        for counts in (epochs["total"], epochs["current"]):
            counts["processed"] = counts["completed"] = counts["completed"] + (not cut_short)
    if trainer.validating and not trainer.fit_loop.epoch_loop.val_loop._has_run:
        # As if in the first batch, so that the whole validation is run.
        unfinished = {"ready": 1, "started": 1, "processed": 0, "completed": 0}
        validation.update(total=unfinished, current=dict.fromkeys(unfinished, 0), is_last_batch=False)


def finished_epochs(checkpoint: Mapping[str, Any]) -> int:
    if "loops" not in checkpoint:  # it holds weights only
        return 0
    return checkpoint["loops"]["fit_loop"]["epoch_progress"]["current"]["processed"]
