"""The callback that keeps `last.ckpt` and `best.ckpt`, and stops a run, at the points from which it resumes exactly."""

import difflib
import logging
import shlex
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint

from pcdet_lite.config.nested import Config
from pcdet_lite.engine.callbacks.scoring import Scoring
from pcdet_lite.engine.signals import exit_status, handling_stops
from pcdet_lite.lightning_compat import optimizer_stepped
from pcdet_lite.metrics.report import lower_is_better
from pcdet_lite.models.serialization import CHECKPOINT_KEY
from pcdet_lite.structures import UserError

log = logging.getLogger(__name__)


@dataclass
class Monitor:
    name: str
    patience: int | None = None  # validations without a gain, after which the run stops
    best: float | None = None
    stale: int = 0  # validations since the last gain
    frames: int | None = None  # how many are scored, if not all

    @property
    def exhausted(self) -> bool:
        return self.patience is not None and self.stale >= self.patience

    def update(self, scores: Mapping[str, float]) -> bool:
        """Whether these scores are the best so far. Of equal ones the later is, since it has trained longer."""
        if self.name not in scores:
            close = difflib.get_close_matches(self.name, scores, n=3, cutoff=0)
            raise UserError(
                f"monitor is {self.name}, which is not among the scores. The closest: {', '.join(close)}.\n"
                "Nothing is lost: give one of them, with this run_dir and resume=auto."
            )
        score = scores[self.name]
        gain = 1.0 if self.best is None else (score - self.best) * (-1 if lower_is_better(self.name) else 1)
        self.stale = 0 if gain > 0 else self.stale + 1
        if gain >= 0:
            self.best = score
        return gain >= 0


class Checkpointing(Checkpoint):
    state_key = "Saving"  # as released checkpoints name this state

    def __init__(self, folder: Path, config: Config, scoring: Scoring, monitor: Monitor, every: int | None) -> None:
        self.folder, self.config, self.scoring, self.monitor, self.every = folder, config, scoring, monitor, every
        self.scored_step: int | None = None
        self.monitoring = True  # False for scores that cannot be compared with the monitor's
        self._stepped = True  # no gradient is half accumulated
        self._signal: int | None = None  # the first that asked for a stop
        self._handlers = ExitStack()

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        trainer.should_stop |= self.monitor.exhausted

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._handlers.enter_context(handling_stops(self._note_signal))

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        self._stepped = optimizer_stepped(trainer, batch_idx)
        if trainer.should_stop or (self._stepped and trainer.global_step == trainer.estimated_stepping_batches):
            # Validate after the last step, whatever the interval.
            trainer.should_stop, trainer.check_val_every_n_epoch = True, 1
        elif self._stepped and not trainer.is_last_batch:
            # Resuming from an epoch's last batch would lose its validation. The next hook saves instead.
            stopping = self._stopping(trainer)
            if stopping or (self.every and trainer.global_step % self.every == 0):
                self._save(trainer, "last")
            if stopping:
                self._stop(trainer)

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # So that neither a fault nor a signal in a long validation costs the training before it.
        if self._resumable(trainer):
            self._save(trainer, "last")

    def on_validation_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, *args: Any, **kwargs: Any
    ) -> None:
        if self._resumable(trainer) and self._stopping(trainer):
            self._stop(trainer)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.sanity_checking or not self.monitoring:
            return
        self.scored_step, scores, name = trainer.global_step, self.scoring.report.scores, self.monitor.name
        if not scores:
            return
        if self.monitor.update(scores):
            self._save(trainer, "best")
        log.info(f"Step {trainer.global_step}: {name} {scores[name]:.2f} (best {self.monitor.best:.2f})")
        if self.monitor.exhausted and not trainer.should_stop:
            log.info(f"Stopping early: {name} has not improved in {self.monitor.stale} validations.")
            trainer.should_stop = True

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.monitor.best is None and trainer.should_stop:  # the run ends with nothing scored
            self._save(trainer, "best")
        self._save(trainer, "last")
        if not trainer.should_stop and self._stopping(trainer):
            self._stop(trainer)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._handlers.close()

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self.on_train_end(trainer, pl_module)

    def on_save_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        checkpoint.setdefault(CHECKPOINT_KEY, {})["config"] = self.config

    def state_dict(self) -> dict[str, Any]:
        monitor = self.monitor
        return {"monitor": monitor.name, "best": monitor.best, "stale": monitor.stale, "frames": monitor.frames}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        comparable = (state_dict["monitor"], state_dict.get("frames")) == (self.monitor.name, self.monitor.frames)
        if comparable and (self.folder / "best.ckpt").exists():
            self.monitor.best, self.monitor.stale = state_dict["best"], state_dict["stale"]

    def _resumable(self, trainer: Trainer) -> bool:
        return trainer.state.fn == "fit" and not trainer.sanity_checking and (self._stepped or trainer.should_stop)

    def _note_signal(self, number: int) -> None:
        self._signal = self._signal or number

    def _stopping(self, trainer: Trainer) -> bool:
        return trainer.strategy.reduce_boolean_decision(self._signal is not None, all=False)

    def _stop(self, trainer: Trainer) -> None:
        command = ["python", "-m", "pcdet_lite.train", f"resume={self.folder / 'last.ckpt'}"]
        if plugins := self.config["plugins"]:
            command.append(f"plugins=[{','.join(plugins)}]")
        log.warning(f"Stopped, and saved at step {trainer.global_step}. Go on with: {shlex.join(command)}")
        sys.exit(exit_status(self._signal))

    def _save(self, trainer: Trainer, name: str) -> None:
        if not torch.stack([weight.isfinite().all() for weight in trainer.lightning_module.parameters()]).all():
            raise UserError(
                f"The weights are not finite after step {trainer.global_step}, so they were not saved.\n"
                "Resume with a lower optimizer.lr."
            )
        trainer.save_checkpoint(self.folder / f"{name}.ckpt", weights_only=False)
