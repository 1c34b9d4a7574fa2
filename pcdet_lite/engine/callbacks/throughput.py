"""How fast a run trains, and whether it is the loader that holds it back."""

from time import perf_counter
from typing import Any

from lightning import Callback, LightningModule, Trainer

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
        if trainer._logger_connector.should_update_logs and not trainer.fit_loop._should_accumulate():
            spent = self.waiting + self.working
            pl_module.log_dict(
                {"train/frames_per_second": self.frames / spent, "train/data_wait": self.waiting / spent}
            )
            self.frames, self.waiting, self.working = 0, 0.0, 0.0

    def _lap(self) -> float:
        before, self.mark = self.mark, perf_counter()
        return self.mark - before
