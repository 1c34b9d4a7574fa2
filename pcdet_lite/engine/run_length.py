"""Refuse a run's length and intervals before it starts. Lightning would fail on them later, or train nothing."""

from lightning import Trainer

from pcdet_lite.checkpoints.load import Checkpoint
from pcdet_lite.data.modules.base import DataModule
from pcdet_lite.structures import InputSpec, UserError

NEVER_ZERO = ("max_epochs", "max_steps", "limit_train_batches", "val_check_interval")
POSITIVE = ("accumulate_grad_batches", "check_val_every_n_epoch")


def check_length(trainer: Trainer, resumed: Checkpoint | None) -> None:
    for key in NEVER_ZERO + POSITIVE:
        value = getattr(trainer, key, None)
        if value == 0 or (key in POSITIVE and value is not None and value < 0):
            raise UserError(f"trainer.{key} is {value}. Set it to 1 or more.")
    if resumed and trainer.max_epochs is not None and 0 < trainer.max_epochs < resumed.epochs:
        raise UserError(
            f"trainer.max_epochs is {trainer.max_epochs}, but {resumed.path} has finished {resumed.epochs} epochs.\n"
            f"Set it to {resumed.epochs} or more."
        )


def check_batch_counts(trainer: Trainer, datamodule: DataModule, input_spec: InputSpec) -> None:
    datamodule.trainer = trainer  # as `fit` will, so that the loaders hold this rank's share
    if 0 < trainer.limit_val_batches < 1:
        _limited("limit_val_batches", trainer.limit_val_batches, len(datamodule.val_dataloader()))
    interval = getattr(trainer, "val_check_interval", None)  # Lightning leaves it unset if it is a time
    within_epoch = isinstance(interval, int) and trainer.check_val_every_n_epoch and trainer.limit_val_batches
    if within_epoch or trainer.limit_train_batches < 1:
        batches = training_batches(trainer, datamodule, input_spec)
        if within_epoch and isinstance(interval, int) and interval > batches:
            raise UserError(
                f"trainer.val_check_interval is {interval}, but an epoch has {batches} batch(es).\n"
                "Lower it, or count across epochs with trainer.check_val_every_n_epoch=null."
            )


def training_batches(trainer: Trainer, datamodule: DataModule, input_spec: InputSpec) -> int:
    """How many batches an epoch has on this rank."""
    return _limited("limit_train_batches", trainer.limit_train_batches, len(datamodule.train_dataloader(input_spec)))


def _limited(key: str, limit: int | float, batches: int) -> int:
    """To Lightning, a whole number is a count and a float is a share."""
    kept = min(limit, batches) if isinstance(limit, int) else int(limit * batches)
    if batches and not kept:
        raise UserError(f"trainer.{key} is {limit}, which leaves none of the {batches} batch(es). Raise it.")
    return kept
