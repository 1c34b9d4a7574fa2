"""A plugin for runs under test: small data, and faults that strike at a chosen batch."""

import multiprocessing
import os
import resource
import signal
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from lightning import Callback

from pcdet_lite.data import cache
from pcdet_lite.data.cache import save_arrays
from pcdet_lite.structures import Boxes
from tests.scenes import InMemory, streets


class Streets(InMemory):
    """Five training frames and three to validate, with boxes and point labels."""

    point_classes = ("Ground", "Car")

    def __init__(self):
        scenes = [replace(s, point_labels=(s.features["intensity"] == 1).astype(np.int16)) for s in streets(8)]
        super().__init__(scenes, val=3)
        self.key = ""
        if "BUILDS" in os.environ:
            cache.save_arrays = _save_and_tell


def _save_and_tell(folder, arrays):
    """Name each cache of arrays that is built in the file `BUILDS`, and give the other runs time to want it too."""
    with Path(os.environ["BUILDS"]).open("a") as file:
        print(folder.stem, file=file)
    time.sleep(0.5)
    save_arrays(folder, arrays)


class EmptyOnSecondRank:
    def __call__(self, scene, rng):
        if torch.distributed.get_rank() != 1:
            return scene
        return replace(scene.take(np.zeros(0, int)), boxes=scene.boxes and Boxes.of())


class Hazard(Callback):
    """`HAZARDS="kill 5 1,hang val"` calls `kill` before batch 5 on rank 1, and `hang` in a validation on rank 0."""

    def on_train_batch_start(self, trainer, model, batch, index):
        self._strike(trainer, str(trainer.fit_loop.total_batch_idx))

    def on_validation_batch_end(self, trainer, *arguments):
        self._strike(trainer, "val")

    def on_before_optimizer_step(self, trainer, model, optimizer):
        # As dropout would, so that a resumed run must draw the same numbers.
        next(model.parameters()).grad.add_(trainer.strategy.broadcast(torch.rand(())), alpha=1e-3)

    def on_train_end(self, trainer, model):
        torch.save(dict(model.named_parameters()), Path(trainer.default_root_dir) / f"rank{trainer.global_rank}.pt")

    def _strike(self, trainer, moment):
        for hazard in filter(None, os.environ.get("HAZARDS", "").split(",")):
            name, when, rank = [*hazard.split(), "0"][:3]
            if when == moment and int(rank) == trainer.global_rank:
                getattr(self, name)(trainer)

    def kill(self, trainer):
        os.kill(os.getpid(), signal.SIGKILL)

    def terminate_group(self, trainer):
        os.killpg(0, signal.SIGTERM)

    def interrupt_group(self, trainer):
        os.killpg(0, signal.SIGINT)
        time.sleep(0.1)

    def kill_worker(self, trainer):
        multiprocessing.active_children()[0].kill()
        self.hang(trainer)

    def hang(self, trainer):
        """As a rank does in NCCL when its peer is gone."""
        time.sleep(3600)

    def pause(self, trainer):
        """Once, until the test removes the file."""
        folder = Path(trainer.default_root_dir)
        if not (folder / "has_paused").exists():
            (folder / "has_paused").touch()
            (folder / "paused").touch()
            while (folder / "paused").exists():
                time.sleep(0.1)

    def cut_scan(self, trainer):
        os.truncate(os.environ["SCAN"], 1001)

    def fill_disk(self, trainer):
        size = (Path(trainer.default_root_dir) / "checkpoints" / "last.ckpt").stat().st_size
        resource.setrlimit(resource.RLIMIT_FSIZE, (size // 2, size // 2))

    def exhaust_memory(self, trainer):
        torch.empty(1 << 60, dtype=torch.uint8)

    def spoil_loss(self, trainer):
        losses = trainer.lightning_module.losses
        trainer.lightning_module.losses = lambda batch: losses(batch) | {"spoilt": torch.tensor(torch.nan)}

    def spoil_gradient(self, trainer):
        next(trainer.lightning_module.parameters()).register_hook(lambda gradient: gradient * torch.nan)

    def crash(self, trainer):
        raise KeyError("a bug")

    def inflate_weights(self, trainer):
        """After this batch's step they are finite, but their products are not."""

        def inflate(*arguments):
            for weight in trainer.lightning_module.parameters():
                weight.data.mul_(1e30)

        trainer.optimizers[0].register_step_post_hook(inflate)

    def check_types(self, trainer):
        model, losses = trainer.lightning_module, trainer.lightning_module.losses

        def checked(batch):
            terms = losses(batch)
            assert torch.is_autocast_enabled("cpu")
            assert {tensor.dtype for tensor in (batch.points, batch.boxes, *terms.values())} == {torch.float32}
            return terms

        model.losses = checked
