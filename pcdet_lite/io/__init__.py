"""File formats: paths in, arrays out."""

from pcdet_lite.io.labels import read_boxes
from pcdet_lite.io.labels.convention import BoxConvention
from pcdet_lite.io.points import POINT_SUFFIXES, read_points
from pcdet_lite.io.points.cloud import PointCloud

__all__ = ["POINT_SUFFIXES", "BoxConvention", "PointCloud", "read_boxes", "read_points"]
