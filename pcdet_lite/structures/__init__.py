"""The records that pass between stages."""

from pcdet_lite.structures.batch import Batch
from pcdet_lite.structures.detections import Detections
from pcdet_lite.structures.errors import UserError
from pcdet_lite.structures.scene import UNLABELLED, Boxes, Scene

__all__ = ["UNLABELLED", "Batch", "Boxes", "Detections", "Scene", "UserError"]
