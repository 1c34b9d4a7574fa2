"""File formats: paths in, arrays out."""

from pcdet_lite.io.points import POINT_SUFFIXES, read_points
from pcdet_lite.io.points.cloud import PointCloud

__all__ = ["POINT_SUFFIXES", "PointCloud", "read_points"]
