"""The callback that keeps `last.ckpt` and `best.ckpt`, at the points from which a run resumes exactly."""

import difflib
import logging
import re
from pathlib import Path
from typing import Any

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint

from pcdet_lite.models.record import CHECKPOINT_KEY
from pcdet_lite.runs.config import Config
from pcdet_lite.runs.scoring import Scoring
from pcdet_lite.structures import UserError

log = logging.getLogger(__name__)


def lower_is_better(monitor: str) -> bool:
    return re.search(r"loss|error|A[TSOVA]E\b", monitor) is not None


class Saving(Checkpoint):
    def __init__(self, folder: Path, config: Config, scoring: Scoring, monitor: str, every: int | None) -> None:
        self.folder, self.config, self.scoring, self.monitor, self.every = folder, config, scoring, monitor, every
        self.best: float | None = None
        self._improved = False

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        last_in_epoch = batch_idx + 1 == trainer.num_training_batches
        stepped = last_in_epoch or (batch_idx + 1) % trainer.accumulate_grad_batches == 0
        if trainer.should_stop or (stepped and trainer.global_step == trainer.estimated_stepping_batches):
            # Validate after the last step, whatever the interval.
            trainer.should_stop, trainer.check_val_every_n_epoch = True, 1
        elif stepped and not last_in_epoch and self.every and trainer.global_step % self.every == 0:
            # Resuming from an epoch's last batch would lose its validation. The epoch's end saves instead.
            self._save(trainer, "last")

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        scores = self.scoring.report.scores
        if trainer.sanity_checking or not scores:
            return
        score = scores.get(self.monitor, trainer.callback_metrics.get(self.monitor))
        if score is None:
            close = difflib.get_close_matches(self.monitor, scores, n=3, cutoff=0)
            raise UserError(
                f"monitor is {self.monitor}, which is not among the scores. The closest: {', '.join(close)}."
            )
        score, sign = float(score), -1 if lower_is_better(self.monitor) else 1
        log.info(f"\rEpoch {trainer.current_epoch + 1}, step {trainer.global_step}: {self.monitor} {score:.2f}")
        if self.best is None or sign * score >= sign * self.best:
            self.best, self._improved = score, True
            if not (trainer.is_last_batch or trainer.should_stop):
                self._save_best(trainer)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._improved or self.best is None:
            self._save_best(trainer)
        self._save(trainer, "last")

    def on_save_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        checkpoint.setdefault(CHECKPOINT_KEY, {})["config"] = self.config

    def state_dict(self) -> dict[str, Any]:
        return {"monitor": self.monitor, "best": self.best}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if state_dict["monitor"] == self.monitor and (self.folder / "best.ckpt").exists():
            self.best = state_dict["best"]

    def _save_best(self, trainer: Trainer) -> None:
        self._improved = False
        self._save(trainer, "best")

    def _save(self, trainer: Trainer, name: str) -> None:
        trainer.save_checkpoint(self.folder / f"{name}.ckpt", weights_only=False)
