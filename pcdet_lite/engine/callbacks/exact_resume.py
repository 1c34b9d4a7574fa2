"""Make Lightning go on from a checkpoint exactly as the unbroken run did."""

from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from lightning import Callback, LightningModule, Trainer
from torch.nn.parallel import DistributedDataParallel

from pcdet_lite.lightning_compat import correct_saved_counters, start_epoch_afresh


class ExactResume(Callback):
    """Seeds each batch by its place in the run, and saves loop counters from which Lightning resumes at that place."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if isinstance(model := trainer.strategy.model, DistributedDataParallel) and pl_module.device.type == "cpu":
            model.register_comm_hook(None, _average_in_rank_order)

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        start_epoch_afresh(trainer)

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int) -> None:
        place = [self.seed, trainer.global_rank, trainer.current_epoch, batch_idx]
        seed = int(np.random.SeedSequence(place).generate_state(1)[0])
        # torch.manual_seed would take a stack trace for each kind of device that is not in use.
        torch.default_generator.manual_seed(seed)
        if pl_module.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def on_save_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        correct_saved_counters(trainer, checkpoint)


def _average_in_rank_order(state: None, bucket: dist.GradBucket) -> torch.futures.Future[torch.Tensor]:
    """Gloo's order of summing depends on a value's place in its bucket, and DDP moves them after its first step."""
    parts = [torch.empty_like(bucket.buffer()) for _ in range(dist.get_world_size())]
    dist.all_gather(parts, bucket.buffer())
    average = torch.futures.Future[torch.Tensor]()
    average.set_result(sum(parts[1:], parts[0]) / len(parts))
    return average
