"""A moving average of the weights, through Lightning's callback."""

from functools import partial

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import WeightAveraging
from torch import Tensor

WARM_UP = 10  # early on, the average spans about a tenth of the steps so far


class MovingAverage(WeightAveraging):
    """Validation uses the average, and a checkpoint holds it as its weights. The raw ones are saved for resuming."""

    def __init__(self, decay: float) -> None:
        super().__init__(multi_avg_fn=partial(_update, decay))

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self._device = trainer.strategy.root_device  # the model is not there yet
        super().setup(trainer, pl_module, stage)


def _update(decay: float, averages: list[Tensor], values: list[Tensor], count: Tensor | int) -> None:
    """Torch's own would round integer buffers down, and keep the random first weights for too long."""
    share = (WARM_UP - 1) / (WARM_UP + count)
    share = share.clamp(min=1 - decay) if isinstance(share, Tensor) else max(share, 1 - decay)
    for average, value in zip(averages, values, strict=True):
        if average.is_floating_point():
            average.lerp_(value, share)
        else:
            average.copy_(value)
