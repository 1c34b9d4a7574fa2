"""Point-cloud ops for the CPU and CUDA.

Clouds are packed end to end: cloud `b` owns rows `offsets[b]:offsets[b + 1]`, and `offsets=None` means one cloud.
Indices are int64 and point into the packed array; -1 means none. NumPy arrays are accepted; results are tensors.
"""

from pcdet_lite.ops.box_iou import box_iou_3d, box_iou_bev
from pcdet_lite.ops.box_points import box_query, points_in_boxes
from pcdet_lite.ops.neighbors import ball_query
from pcdet_lite.ops.nms import nms_bev
from pcdet_lite.ops.sampling import farthest_point_sample
from pcdet_lite.ops.segment import segment_max
from pcdet_lite.ops.voxels import Voxels, voxelize

__all__ = [
    "Voxels",
    "ball_query",
    "box_iou_3d",
    "box_iou_bev",
    "box_query",
    "farthest_point_sample",
    "nms_bev",
    "points_in_boxes",
    "segment_max",
    "voxelize",
]
