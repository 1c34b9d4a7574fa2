"""The callback that lets a GPU use its faster arithmetic in the training steps, and nowhere else."""

from contextlib import ExitStack
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer

from pcdet_lite.models import VoxelDetector
from pcdet_lite.ops.backend.precision import tensor_float


class FastMath(Callback):
    """Turns on TensorFloat-32 products and, for a model whose maps have one size, cuDNN's search for its best kernels.

    Validation stays as exact as `predict`, and its maps of other sizes start no search.
    """

    def __init__(self, tf32: bool, autotune: bool) -> None:
        self.tf32, self.autotune, self._step = tf32, autotune, ExitStack()

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int) -> None:
        if pl_module.device.type != "cuda":
            return
        if self.tf32:
            self._step.enter_context(tensor_float(True))
        if self.autotune and isinstance(pl_module, VoxelDetector):
            self._step.callback(setattr, torch.backends.cudnn, "benchmark", torch.backends.cudnn.benchmark)
            torch.backends.cudnn.benchmark = True

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *args: Any, **kwargs: Any) -> None:
        self._step.close()

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self._step.close()
