"""The callback that keeps a segmenter's worst frames for the report, since the scores keep only counts."""

from collections.abc import Sequence
from typing import Any

from lightning import Callback, LightningModule, Trainer

from pcdet_lite.engine.distributed import gathered
from pcdet_lite.report.gallery import FRAMES
from pcdet_lite.report.page import spared
from pcdet_lite.report.views import View, point_view
from pcdet_lite.structures import UNLABELLED, Scene, Segmentation


class WorstFrames(Callback):
    """After each validation or test, `views` holds the frames with the largest share of wrong points."""

    def __init__(self) -> None:
        self.views: list[View] = []
        self._kept: dict[str, tuple[float, View]] = {}

    def on_validation_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Sequence[Scene],
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        for scene in batch if outputs else ():
            if isinstance(result := outputs[scene.frame_id], Segmentation):
                with spared():
                    self._offer(scene, result)

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        kept, self._kept = gathered(self._kept, trainer), {}
        self.views = [view for _, view in sorted(kept.values(), key=lambda pair: -pair[0])[:FRAMES]]

    on_test_batch_end = on_validation_batch_end
    on_test_epoch_end = on_validation_epoch_end

    def _offer(self, scene: Scene, result: Segmentation) -> None:
        title, wrong = scene.frame_id, -1.0
        if (truth := scene.point_labels) is not None:
            counted = (truth != UNLABELLED) & (result.labels != UNLABELLED)
            wrong = float((counted & (truth != result.labels)).sum() / max(counted.sum(), 1))
            title += f" ({wrong:.1%} wrong)"
        if len(self._kept) == FRAMES:
            best = min(self._kept, key=lambda frame: self._kept[frame][0])
            if wrong <= self._kept[best][0]:
                return
            del self._kept[best]
        self._kept[scene.frame_id] = wrong, point_view(title, scene, result.classes, result.labels)
