"""How the predictions of one task are scored, submitted and drawn."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pcdet_lite.data.datasets.base import Dataset
from pcdet_lite.inputs.crop import crop, ignore_unseen
from pcdet_lite.inputs.recentre import recentre
from pcdet_lite.inputs.tiles import some_tiles
from pcdet_lite.metrics.average_precision import score_boxes
from pcdet_lite.metrics.report import Report
from pcdet_lite.metrics.segmentation import confusion_matrix, score_points
from pcdet_lite.structures import Boxes, DataSpec, Detections, Scene, Segmentation
from pcdet_lite.structures.geometry import relative_to
from pcdet_lite.viz.boxes import draw_boxes
from pcdet_lite.viz.labels import draw_labels


@dataclass(frozen=True)
class Judge(ABC):
    spec: DataSpec
    dataset: Dataset
    benchmark: Any  # None, or a public protocol for this task
    submission_dir: Path | None
    tiled: bool = False  # the predictions cover all of a scene, whatever the range

    @abstractmethod
    def record(self, scene: Scene, prediction: Any) -> Any:
        """The little that scoring needs of one frame. It is pickled to the other ranks."""

    @abstractmethod
    def report(self, records: Sequence[Any], split: str) -> Report:
        """Score all the frames at once, on the first rank."""

    @abstractmethod
    def draw(self, path: Path, scene: Scene, prediction: Any) -> None: ...


@dataclass(frozen=True)
class BoxRecord:
    truth: Boxes | None
    found: Detections
    reference: Any


class BoxJudge(Judge):
    def record(self, scene: Scene, prediction: Detections) -> BoxRecord:
        truth = scene.boxes
        if truth is not None:
            # As in training, a box outside the range or without a point is neither an object nor background.
            local = recentre(replace(scene, features={}), self.spec.recentre)
            seen = (ignore_unseen(local) if self.tiled else crop(local, self.spec.view)).boxes
            assert seen is not None
            truth = replace(truth, ignore=seen.ignore)
        return BoxRecord(truth, prediction, None if self.benchmark is None else self.dataset.reference(scene.frame_id))

    def report(self, records: Sequence[BoxRecord], split: str) -> Report:
        truth = [record.truth for record in records if record.truth is not None]
        found = [record.found for record in records if record.truth is not None]
        report = score_boxes(truth, found, self.spec.classes, split) if truth else Report()
        report |= _unscored(len(records), len(truth))
        if self.benchmark is None:
            return report
        references, found = [record.reference for record in records], [record.found for record in records]
        if self.submission_dir is not None:
            self.benchmark.write_submission(references, found, self.submission_dir)
        return report | self.benchmark.score(references, found)

    def draw(self, path: Path, scene: Scene, prediction: Detections) -> None:
        local = recentre(scene, self.spec.recentre)
        found = replace(prediction, boxes=relative_to(prediction.boxes, local.origin))
        shown = some_tiles(local, self.spec) if self.tiled else self.spec.view
        draw_boxes(path, crop(local, shown), found, extent=shown)


class PointJudge(Judge):
    """A frame's record is its confusion matrix, so its submission is written at once, by the rank that has it."""

    def record(self, scene: Scene, prediction: Segmentation) -> np.ndarray | None:
        if self.benchmark is not None and self.submission_dir is not None:
            self.benchmark.write_submission(self.dataset.reference(scene.frame_id), prediction, self.submission_dir)
        if scene.point_labels is None:
            return None
        return confusion_matrix(scene.point_labels, prediction.labels, len(self.spec.classes))

    def report(self, records: Sequence[np.ndarray | None], split: str) -> Report:
        scored = [record for record in records if record is not None]
        report = Report()
        if scored:
            confusion = np.sum(scored, axis=0)
            report = score_points(confusion, self.spec.classes, split)
            if self.benchmark is not None:
                report |= self.benchmark.score(confusion, self.spec.classes, self.dataset.point_classes)
        return report | _unscored(len(records), len(scored))

    def draw(self, path: Path, scene: Scene, prediction: Segmentation) -> None:
        draw_labels(path, scene, prediction.classes, prediction.labels)


def _unscored(frames: int, labelled: int) -> Report:
    if labelled == frames:
        return Report()
    return Report(notes=[f"{frames - labelled} of {frames} frames have no labels, and are not scored."])
