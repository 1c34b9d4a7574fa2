"""The records that pass between stages."""

from pcdet_lite.structures.batch import Batch
from pcdet_lite.structures.detections import Decoded, Detections
from pcdet_lite.structures.errors import UserError
from pcdet_lite.structures.findings import Finding, Place
from pcdet_lite.structures.scene import NO_TRACK, UNLABELLED, Boxes, Scene
from pcdet_lite.structures.segmentation import Segmentation
from pcdet_lite.structures.specs import Choice, DataSpec, DataStats, InputSpec, Task

__all__ = [
    "NO_TRACK",
    "UNLABELLED",
    "Batch",
    "Boxes",
    "Choice",
    "DataSpec",
    "DataStats",
    "Decoded",
    "Detections",
    "Finding",
    "InputSpec",
    "Place",
    "Scene",
    "Segmentation",
    "Task",
    "UserError",
]
