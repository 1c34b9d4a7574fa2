"""The parts of a run that differ by task."""

from dataclasses import dataclass

from pcdet_lite.data.datamodule import DataModule
from pcdet_lite.data.detection import DetectionDataModule
from pcdet_lite.data.segmentation import SegmentationDataModule
from pcdet_lite.runs.judge import BoxJudge, Judge, PointJudge
from pcdet_lite.structures import Task


@dataclass(frozen=True)
class TaskParts:
    datamodule: type[DataModule]
    judge: type[Judge]


TASKS: dict[Task, TaskParts] = {
    "detection": TaskParts(DetectionDataModule, BoxJudge),
    "segmentation": TaskParts(SegmentationDataModule, PointJudge),
}
