"""How fast a run trains, and whether it is the loader that holds it back."""

from time import perf_counter
from typing import Any

from lightning import Callback, LightningModule, Trainer

from pcdet_lite.lightning_compat import optimizer_stepped
from pcdet_lite.structures import Batch


class Throughput(Callback):
    """Each logged value covers the steps since the one before, without validation."""

    def __init__(self) -> None:
        self.frames, self.waiting, self.working, self.mark = 0, 0.0, 0.0, perf_counter()

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._lap()

    on_train_start = on_validation_end = on_train_epoch_start

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, batch: Batch, batch_idx: int) -> None:
        self.waiting += self._lap()

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Batch, batch_idx: int
    ) -> None:
        self.working += self._lap()
        self.frames += len(batch) * trainer.world_size
        every = trainer.log_every_n_steps  # type: ignore[attr-defined]
        if (
            every
            and optimizer_stepped(trainer, batch_idx)
            and (trainer.global_step % every == 0 or trainer.should_stop)
        ):
            spent = self.waiting + self.working
            pl_module.log_dict(
                {"train/frames_per_second": self.frames / spent, "train/data_wait": self.waiting / spent}
            )
            self.frames, self.waiting, self.working = 0, 0.0, 0.0

    def _lap(self) -> float:
        before, self.mark = self.mark, perf_counter()
        return self.mark - before
