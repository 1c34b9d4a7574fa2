"""Make Lightning go on from a checkpoint exactly as the unbroken run did."""

from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from lightning import Callback, LightningModule, Trainer
from torch.nn.parallel import DistributedDataParallel


class ExactResume(Callback):
    """Lightning infers where it stood from its loops' counters. These are set to say what is really left to do."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if isinstance(model := trainer.strategy.model, DistributedDataParallel) and pl_module.device.type == "cpu":
            model.register_comm_hook(None, _average_in_rank_order)

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # With max_steps, Lightning takes even a new epoch for an interrupted one, finds it used up, and loses it.
        trainer.fit_loop.epoch_loop.restarting = False

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int) -> None:
        place = [self.seed, trainer.global_rank, trainer.current_epoch, batch_idx]
        seed = int(np.random.SeedSequence(place).generate_state(1)[0])
        # torch.manual_seed would take a stack trace for each kind of device that is not in use.
        torch.default_generator.manual_seed(seed)
        if pl_module.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def on_save_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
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


def _average_in_rank_order(state: None, bucket: dist.GradBucket) -> torch.futures.Future[torch.Tensor]:
    """Gloo's order of summing depends on a value's place in its bucket, and DDP moves them after its first step."""
    parts = [torch.empty_like(bucket.buffer()) for _ in range(dist.get_world_size())]
    dist.all_gather(parts, bucket.buffer())
    average = torch.futures.Future[torch.Tensor]()
    average.set_result(sum(parts[1:], parts[0]) / len(parts))
    return average
