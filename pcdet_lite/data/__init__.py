"""Datasets, and the LightningDataModules that sample, augment and fit them."""

from pcdet_lite.data.datasets.base import Dataset
from pcdet_lite.data.datasets.demo import Demo
from pcdet_lite.data.datasets.folder import Folder
from pcdet_lite.data.datasets.kitti import Kitti
from pcdet_lite.data.datasets.nuscenes import NuScenes
from pcdet_lite.data.datasets.s3dis import S3DIS
from pcdet_lite.data.datasets.semantickitti import SemanticKitti
from pcdet_lite.data.modules.detection import DetectionDataModule
from pcdet_lite.data.modules.segmentation import SegmentationDataModule
from pcdet_lite.data.settings import DataSettings

__all__ = [
    "S3DIS",
    "DataSettings",
    "Dataset",
    "Demo",
    "DetectionDataModule",
    "Folder",
    "Kitti",
    "NuScenes",
    "SegmentationDataModule",
    "SemanticKitti",
]
