"""The LightningModules."""

from pcdet_lite.models.centerpoint import CenterPoint
from pcdet_lite.models.detector import Decoded, Detector
from pcdet_lite.models.kpconv import KPFCNN, KPConvDetector
from pcdet_lite.models.optimization import Optimization
from pcdet_lite.models.segmenter import Segmenter
from pcdet_lite.models.ssd3d import SSD3D
from pcdet_lite.models.voxel_detector import VoxelDetector

__all__ = [
    "KPFCNN",
    "SSD3D",
    "CenterPoint",
    "Decoded",
    "Detector",
    "KPConvDetector",
    "Optimization",
    "Segmenter",
    "VoxelDetector",
]
