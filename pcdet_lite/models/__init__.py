"""The LightningModules."""

from pcdet_lite.models.centerpoint.model import CenterPoint
from pcdet_lite.models.detector import Decoded, Detector
from pcdet_lite.models.kpconv.detector import KPConvDetector
from pcdet_lite.models.kpconv.model import KPFCNN
from pcdet_lite.models.optimization import Optimization
from pcdet_lite.models.segmenter import Segmenter
from pcdet_lite.models.ssd3d.model import SSD3D

__all__ = ["KPFCNN", "SSD3D", "CenterPoint", "Decoded", "Detector", "KPConvDetector", "Optimization", "Segmenter"]
