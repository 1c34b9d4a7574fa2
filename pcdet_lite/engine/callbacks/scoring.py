"""The callback that gathers predictions from all ranks, scores them once, and draws some."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lightning import Callback, LightningModule, Trainer

from pcdet_lite.data.modules.base import DataModule
from pcdet_lite.data.splits import spread
from pcdet_lite.engine.distributed import gathered
from pcdet_lite.metrics.evaluator import DetectionEvaluator, Evaluator, SegmentationEvaluator
from pcdet_lite.metrics.report import Report
from pcdet_lite.models.base import Model
from pcdet_lite.models.detector import Detector
from pcdet_lite.processing.features import filling_notice
from pcdet_lite.report.page import spared
from pcdet_lite.structures import Scene, Task, UserError
from pcdet_lite.viz.confusion import draw_confusion
from pcdet_lite.viz.predictions import draw_prediction

log = logging.getLogger(__name__)

PICTURED_FRAMES = 3
EVALUATORS: dict[Task, type[Evaluator]] = {"detection": DetectionEvaluator, "segmentation": SegmentationEvaluator}


class Scoring(Callback):
    """A Lightning callback that scores each validation or test over all ranks, and logs the scores.

    After a validation, it gives a detector the thresholds that `predict(score_threshold="best")` uses.

    Args:
        benchmark: A public protocol to score by as well, such as `KittiBenchmark()`.
        picture_dir: Where to draw a few frames with their predictions. None draws nothing.
        submission_dir: Where the benchmark writes its submission files. None writes none.

    Attributes:
        report: The latest `Report`, on every rank.

    Example:
        >>> scoring = Scoring()
        >>> Trainer(callbacks=[scoring]).fit(model, datamodule=data)
        >>> scoring.report.scores["val/mAP"]
    """

    def __init__(
        self, benchmark: Any = None, picture_dir: str | Path | None = None, submission_dir: str | Path | None = None
    ) -> None:
        self.benchmark = benchmark
        self.picture_dir = None if picture_dir is None else Path(picture_dir)
        self.submission_dir = None if submission_dir is None else Path(submission_dir)
        self.report = Report()
        self.examples: list[tuple[Scene, Any]] = []  # a few scenes and their predictions, on the first rank
        self.records: dict[str, Any] = {}  # what the report was made from, by frame, on the first rank
        self._records: dict[str, Any] = {}
        self._pictured: set[str] = set()

    def on_validation_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Sequence[Scene],
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        if trainer.sanity_checking:
            return
        evaluator = self._evaluator(trainer, pl_module)
        if batch_idx == 0:
            self.examples, self._records, data = [], {}, _datamodule(trainer)
            frames = (
                data.own_frames(data.test_split) if trainer.testing else data.own_frames("val", data.monitor_frames)
            )
            self._pictured = set(spread(frames, PICTURED_FRAMES)) if trainer.is_global_zero else set()
            if trainer.testing and (notice := filling_notice(batch[0].features, evaluator.spec)):
                log.warning(f"{batch[0].frame_id} has {notice}")
        for scene in batch:
            if scene.frame_id in self._pictured and scene.frame_id not in self._records:
                self.examples.append((scene, outputs[scene.frame_id]))
                if self.picture_dir:
                    with spared("A picture"):
                        path = _picture(self.picture_dir, trainer, scene.frame_id)
                        draw_prediction(path, *self.examples[-1], evaluator.spec, evaluator.tiled)
            reference = None if self.benchmark is None else _datamodule(trainer).dataset.reference(scene.frame_id)
            self._records[scene.frame_id] = evaluator.record(scene, outputs[scene.frame_id], reference)

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.sanity_checking:
            return
        records, self._records = gathered(self._records, trainer), {}
        if trainer.is_global_zero:
            self.records = records
            split = _datamodule(trainer).test_split if trainer.testing else "val"
            evaluator = self._evaluator(trainer, pl_module)
            self.report = evaluator.report(list(self.records.values()), split)
            if self.picture_dir and (confusion := self.report.confusion) is not None:
                with spared("A picture"):
                    draw_confusion(_picture(self.picture_dir, trainer, "confusion"), confusion, evaluator.spec.classes)
        self.report = trainer.strategy.broadcast(self.report)
        pl_module.log_dict(self.report.scores)
        if isinstance(pl_module, Detector) and not trainer.testing:
            pl_module.best_thresholds = self.report.thresholds

    on_test_batch_end = on_validation_batch_end
    on_test_epoch_end = on_validation_epoch_end

    def _evaluator(self, trainer: Trainer, model: LightningModule) -> Evaluator:
        assert isinstance(model, Model)
        if self.benchmark is not None and (task := getattr(self.benchmark, "task", "detection")) != model.task:
            raise UserError(
                f"This dataset's benchmark is for {task}, and the model for {model.task}. Change one of them."
            )
        dataset, tiled = _datamodule(trainer).dataset, isinstance(model, Detector) and model.tile
        spec = model.untiled if isinstance(model, Detector) and not tiled else model.data
        return EVALUATORS[model.task](spec, self.benchmark, self.submission_dir, tiled, tuple(dataset.point_classes))


def _picture(folder: Path, trainer: Trainer, subject: str) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    step = "" if trainer.state.fn != "fit" else f"step{trainer.global_step:06d}_"
    return folder / (step + re.sub(r"[^\w-]+", "_", subject) + ".png")


def _datamodule(trainer: Trainer) -> DataModule:
    datamodule = getattr(trainer, "datamodule", None)
    if not isinstance(datamodule, DataModule):
        raise TypeError("Scoring needs one of pcdet_lite's DataModules: pass it to the Trainer as datamodule=.")
    return datamodule
