"""File formats: paths in, arrays out."""

from pcdet_lite.io.cloud import PointCloud
from pcdet_lite.io.points import POINT_SUFFIXES, read_points

__all__ = ["POINT_SUFFIXES", "PointCloud", "read_points"]
