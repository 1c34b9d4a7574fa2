"""The progress of a whole run: a bar on a terminal, and a line now and then in a log or a notebook."""

import math
import sys
from time import monotonic
from typing import Any

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import ProgressBar, Timer
from tqdm import tqdm

from pcdet_lite.lightning_compat import find_callback

REDRAW, FIRST_LINE, LATER_LINES = 0.2, 10.0, 60.0  # seconds between updates


class RunProgress(ProgressBar):
    """Shows the epoch, the step and the time left. That time is from the pace so far, validations included."""

    def __init__(self) -> None:
        super().__init__()
        self._enabled = True
        self._bar: tqdm | None = None
        self._started = self._due = 0.0
        self._first_step = 0

    def disable(self) -> None:
        self._enabled = False

    def enable(self) -> None:
        self._enabled = True

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        super().setup(trainer, pl_module, stage)
        self._start(trainer)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._start(trainer)  # a resumed run knows its step only now

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *args: Any, **kwargs: Any) -> None:
        if self._is_due():
            loss = trainer.progress_bar_metrics.get("train/loss")
            self._show_training(trainer, "" if loss is None else f", loss {loss:.3g}")

    def on_validation_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int, *args: Any
    ) -> None:
        if trainer.sanity_checking or not self._is_due():
            return
        batches = trainer.num_test_batches if trainer.testing else trainer.num_val_batches
        share = (batch_idx + 1) / sum(batches)
        if trainer.state.fn == "fit":
            self._show_training(trainer, f", validating {share:.0%}")
        else:
            self._show("Scoring", share, describe_time((monotonic() - self._started) * (1 / share - 1)))

    on_test_batch_end = on_validation_batch_end  # type: ignore[assignment]

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self.teardown(trainer, pl_module, "")

    def _start(self, trainer: Trainer) -> None:
        self._started, self._first_step = monotonic(), trainer.global_step
        self._due = self._started + (REDRAW if sys.stdout.isatty() else FIRST_LINE)

    def _is_due(self) -> bool:
        return self._enabled and monotonic() >= self._due

    def _show_training(self, trainer: Trainer, detail: str) -> None:
        step, steps, spent = trainer.global_step, _total_steps(trainer), monotonic() - self._started
        share, taken = step / steps, step - self._first_step
        left = spent / taken * (steps - step) if taken else math.inf
        if (timer := find_callback(trainer, Timer)) and (allowed := timer.time_remaining()) is not None:
            share = max(share, timer.time_elapsed() / (timer.time_elapsed() + allowed))
            left = min(left, allowed)
        epochs = steps / steps_per_epoch(trainer.num_training_batches, trainer)
        title = f"Epoch {trainer.current_epoch + 1}{_of(epochs)}"
        self._show(title, share, f"step {step:,}{_of(steps)}, {describe_time(left)}{detail}")

    def _show(self, title: str, share: float, detail: str) -> None:
        share = min(share, 1.0)
        if not sys.stdout.isatty():
            print(f"{title} ({share:.0%}): {detail}", flush=True)
            self._due = monotonic() + LATER_LINES
            return
        if self._bar is None:
            layout = "{desc} {percentage:3.0f}%|{bar}|{unit}"
            self._bar = tqdm(total=1, bar_format=layout, unit="", file=sys.stdout, leave=False, dynamic_ncols=True)
        self._bar.n, self._bar.unit = share, f" {detail}"
        self._bar.set_description_str(title)
        self._due = monotonic() + REDRAW


def steps_per_epoch(batches: float, trainer: Trainer) -> int:
    return math.ceil(batches / trainer.accumulate_grad_batches)


def describe_time(seconds: float) -> str:
    if not math.isfinite(seconds):
        return "time left unknown"
    minutes = round(seconds / 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min left"
    return f"{minutes} min left" if seconds >= 90 else f"{max(seconds, 0):.0f} s left"


def _total_steps(trainer: Trainer) -> float:
    steps = trainer.estimated_stepping_batches
    return steps if steps > 0 else math.inf


def _of(total: float) -> str:
    return f" of {math.ceil(total):,}" if math.isfinite(total) else ""
