"""Scores: the lidar-only AP, and the public benchmarks' protocols."""

from pcdet_lite.metrics.kitti import KittiBenchmark
from pcdet_lite.metrics.nuscenes import NuScenesBenchmark
from pcdet_lite.metrics.report import Report
from pcdet_lite.metrics.segmentation import SegmentationBenchmark
from pcdet_lite.metrics.tracking import score_tracks

__all__ = ["KittiBenchmark", "NuScenesBenchmark", "Report", "SegmentationBenchmark", "score_tracks"]
