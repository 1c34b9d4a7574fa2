"""Scores: the lidar-only AP, and the public benchmarks' protocols."""

from pcdet_lite.metrics.kitti import KittiBenchmark

__all__ = ["KittiBenchmark"]
