"""How the predictions of one task are scored and submitted."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pcdet_lite.metrics.average_precision import score_boxes
from pcdet_lite.metrics.report import Report
from pcdet_lite.metrics.segmentation import confusion_matrix, count_by_distance, score_points
from pcdet_lite.processing.crop import count_points
from pcdet_lite.processing.recentre import cloud_centre, real_returns, recentre
from pcdet_lite.structures import UNLABELLED, Boxes, DataSpec, Detections, Scene, Segmentation
from pcdet_lite.structures.geometry import in_range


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
    point_counts: np.ndarray  # [G] in each labelled box
    distances: np.ndarray  # [G] from the sensor or, where the origin is none, from the cloud's centre


@dataclass(frozen=True)
class PointRecord:
    confusion: np.ndarray  # [C, C + 1]
    by_distance: np.ndarray  # [2, len(DISTANCES)] the labelled points, and those of them that are right


class DetectionEvaluator(Evaluator):
    def record(self, scene: Scene, prediction: Detections, reference: Any = None) -> BoxRecord:
        if scene.boxes is None:
            return BoxRecord(None, prediction, reference, np.zeros(0, int), np.zeros(0))
        local = recentre(replace(scene, features={}), self.spec.recentre)
        assert local.boxes is not None
        geometry, everywhere = local.boxes.geometry, self.tiled
        # As in training, a box outside the range or without a point is neither an object nor background.
        counts = count_points(local.xyz if everywhere else local.xyz[in_range(local.xyz, self.spec.view)], geometry)
        seen = (counts > 0) & (everywhere | in_range(geometry[:, :2], self.spec.view))
        gt_boxes = replace(scene.boxes, ignore=scene.boxes.ignore | ~seen)
        return BoxRecord(gt_boxes, prediction, reference, counts, np.hypot(*geometry[:, :2].T))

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
    """A frame's record holds only counts, so its submission is written at once, by the rank that has it."""

    def record(self, scene: Scene, prediction: Segmentation, reference: Any = None) -> PointRecord | None:
        if self.benchmark is not None and self.submission_dir is not None:
            self.benchmark.write_submission(reference, prediction, self.submission_dir)
        if scene.point_labels is None:
            return None
        gt_labels = np.where(real_returns(replace(scene, features={})), scene.point_labels, UNLABELLED)
        centre = cloud_centre(scene.xyz[gt_labels != UNLABELLED]) if self.spec.recentre else np.zeros(3)
        return PointRecord(
            confusion_matrix(gt_labels, prediction.labels, len(self.spec.classes)),
            count_by_distance(scene.xyz, centre, gt_labels, prediction.labels),
        )

    def report(self, records: Sequence[PointRecord | None], split: str) -> Report:
        scored = [record.confusion for record in records if record is not None]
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
