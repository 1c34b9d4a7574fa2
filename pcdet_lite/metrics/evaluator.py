"""How the predictions of one task are scored and submitted."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pcdet_lite.metrics.average_precision import score_boxes
from pcdet_lite.metrics.report import Report
from pcdet_lite.metrics.segmentation import confusion_matrix, score_points
from pcdet_lite.processing.crop import crop, ignore_unseen
from pcdet_lite.processing.recentre import real_returns, recentre
from pcdet_lite.structures import UNLABELLED, Boxes, DataSpec, Detections, Scene, Segmentation


@dataclass(frozen=True)
class Evaluator(ABC):
    spec: DataSpec
    benchmark: Any  # None, or a public protocol for this task
    submission_dir: Path | None
    tiled: bool = False  # the predictions cover all of a scene, whatever the range
    point_classes: tuple[str, ...] = ()  # all that the dataset labels, which a benchmark may average over

    @abstractmethod
    def record(self, scene: Scene, prediction: Any, reference: Any = None) -> Any:
        """What scoring needs of one frame, given the benchmark's `reference` for it. It is sent to other ranks."""

    @abstractmethod
    def report(self, records: Sequence[Any], split: str) -> Report:
        """Score all the frames at once, on the first rank."""


@dataclass(frozen=True)
class BoxRecord:
    gt_boxes: Boxes | None
    detections: Detections
    reference: Any


class DetectionEvaluator(Evaluator):
    def record(self, scene: Scene, prediction: Detections, reference: Any = None) -> BoxRecord:
        gt_boxes = scene.boxes
        if gt_boxes is not None:
            # As in training, a box outside the range or without a point is neither an object nor background.
            local = recentre(replace(scene, features={}), self.spec.recentre)
            seen = (ignore_unseen(local) if self.tiled else crop(local, self.spec.view)).boxes
            assert seen is not None
            gt_boxes = replace(gt_boxes, ignore=seen.ignore)
        return BoxRecord(gt_boxes, prediction, reference)

    def report(self, records: Sequence[BoxRecord], split: str) -> Report:
        gt_boxes = [record.gt_boxes for record in records if record.gt_boxes is not None]
        detections = [record.detections for record in records if record.gt_boxes is not None]
        report = score_boxes(gt_boxes, detections, self.spec.classes, split) if gt_boxes else Report()
        report |= _unscored(len(records), len(gt_boxes))
        if self.benchmark is None:
            return report
        references, detections = [record.reference for record in records], [record.detections for record in records]
        if self.submission_dir is not None:
            self.benchmark.write_submission(references, detections, self.submission_dir)
        return report | self.benchmark.score(references, detections)


class SegmentationEvaluator(Evaluator):
    """A frame's record is its confusion matrix, so its submission is written at once, by the rank that has it."""

    def record(self, scene: Scene, prediction: Segmentation, reference: Any = None) -> np.ndarray | None:
        if self.benchmark is not None and self.submission_dir is not None:
            self.benchmark.write_submission(reference, prediction, self.submission_dir)
        if scene.point_labels is None:
            return None
        gt_labels = np.where(real_returns(replace(scene, features={})), scene.point_labels, UNLABELLED)
        return confusion_matrix(gt_labels, prediction.labels, len(self.spec.classes))

    def report(self, records: Sequence[np.ndarray | None], split: str) -> Report:
        scored = [record for record in records if record is not None]
        report = Report()
        if scored:
            confusion = np.sum(scored, axis=0)
            report = score_points(confusion, self.spec.classes, split)
            if self.benchmark is not None:
                report |= self.benchmark.score(confusion, self.spec.classes, self.point_classes)
        return report | _unscored(len(records), len(scored))


def _unscored(frames: int, labelled: int) -> Report:
    if labelled == frames:
        return Report()
    return Report(notes=[f"{frames - labelled} of {frames} frames have no labels, and are not scored."])
