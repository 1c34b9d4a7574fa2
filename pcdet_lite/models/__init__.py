"""The LightningModules."""

from pcdet_lite.models.detector import Decoded, Detector
from pcdet_lite.models.optimization import Optimization
from pcdet_lite.models.ssd3d.model import SSD3D

__all__ = ["SSD3D", "Decoded", "Detector", "Optimization"]
