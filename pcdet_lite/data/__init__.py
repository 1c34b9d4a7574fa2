"""Datasets, and the LightningDataModules that sample, augment and fit them."""

from pcdet_lite.data.datasets.base import Dataset
from pcdet_lite.data.datasets.demo import Demo
from pcdet_lite.data.datasets.kitti import Kitti
from pcdet_lite.data.datasets.nuscenes import NuScenes
from pcdet_lite.data.detection import DetectionDataModule

__all__ = ["Dataset", "Demo", "DetectionDataModule", "Kitti", "NuScenes"]
