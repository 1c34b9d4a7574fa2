"""The callback that finds where a model sees objects that are not there, for negative chips to be drawn from."""

import logging
from functools import cached_property
from typing import Any

import numpy as np
from lightning import Callback, LightningModule, Trainer

from pcdet_lite.data.augment.transforms import overlap
from pcdet_lite.data.modules.detection import DetectionDataModule
from pcdet_lite.data.sampling.frames import batched
from pcdet_lite.models import Detector
from pcdet_lite.structures import Boxes, InputSpec
from pcdet_lite.structures.geometry import in_range, relative_to

log = logging.getLogger(__name__)

MIN_SCORE = 0.2
EPOCH_SHARE, MOST_CHIPS = 0.5, 2000  # how many chips one round looks at


class HardNegativeMining(Callback):
    """The mined list is checkpoint state, and changes only between epochs: within one, the sampler is pure."""

    state_key = "Mining"  # as released checkpoints name this state

    def __init__(self, data: DetectionDataModule) -> None:
        self.data, self.epoch = data, 0  # the epoch that the list was mined for

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        every = self.data.settings.mine_every
        if not every or self.data.settings.negative_chips == 0 or trainer.current_epoch < self.epoch + every:
            return
        assert isinstance(pl_module, Detector)
        self.epoch = trainer.current_epoch
        # One rank looks, since the ranks' batch statistics differ and a checkpoint keeps the first's.
        self.data.mined[:] = trainer.strategy.broadcast(self._mine(pl_module) if trainer.is_global_zero else [])
        log.info(f"The model sees objects in {len(self.data.mined):,} empty places. It will be shown those more often.")

    def state_dict(self) -> dict[str, Any]:
        return {"epoch": self.epoch, "mined": list(self.data.mined)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.epoch, self.data.mined[:] = state_dict["epoch"], state_dict["mined"]

    def _mine(self, model: Detector) -> list[tuple[int, float, float]]:
        data, chips = self.data, self.data.chips
        assert chips is not None
        mined = []
        with model.inferring():
            for places in batched(self._places(), data.settings.batch_size):
                scenes = [data.selection.select(chips.read(frame, centre), ()) for frame, centre in places]
                found = model.predict_views(scenes, MIN_SCORE)
                for (frame, centre), scene, detections in zip(places, scenes, found, strict=True):
                    boxes = relative_to(detections.boxes, scene.origin)
                    boxes = boxes[in_range(boxes[:, :2], chips.spec.view)]
                    false = boxes[~overlap(boxes, (scene.boxes or Boxes.of()).geometry).any(axis=1)]
                    mined += [(frame, x, y) for x, y in (false[:, :2] + centre).tolist()]
        return mined

    @cached_property
    def _count(self) -> int:
        return int(min(EPOCH_SHARE * self.data.sampler(InputSpec()).epoch_size + 1, MOST_CHIPS))

    def _places(self) -> list[tuple[int, tuple[float, float]]]:
        """Occupied places, at most one for each square of half a chip, so that dense parts get no more than others."""
        assert self.data.chips is not None
        rng, places = np.random.default_rng([self.data.seed, self.epoch]), []
        for frame, layout in enumerate(self.data.layouts):
            points = rng.permutation(layout.occupied)
            firsts = np.unique(np.floor(2 * points / self.data.chips.side), axis=0, return_index=True)[1]
            places += [(frame, (x, y)) for x, y in points[firsts].tolist()]
        return [places[at] for at in rng.permutation(len(places))[: self._count]]
