"""Which box holds each point, and which points each box holds."""

import torch
from torch import Tensor

from pcdet_lite.ops.backend.arguments import Array, Offsets, as_boxes, as_count, as_rows, paired_offsets
from pcdet_lite.ops.backend.dispatch import kernel, on_any_device
from pcdet_lite.ops.backend.launch import WARP, launch_over


@on_any_device
def points_in_boxes(
    xyz: Array, boxes: Array, *, offsets: Offsets | None = None, box_offsets: Offsets | None = None
) -> Tensor:
    """Find the box that holds each point. Faces count as inside.

    Args:
        xyz: `[N, 3]` points.
        boxes: `[M, 7]` x y z l w h yaw, in the points' unit.
        offsets: `[B + 1]` where each cloud's rows start, and then N. None is one cloud.
        box_offsets: `[B + 1]` likewise for the boxes.

    Returns:
        `[N]` the first such box of the point's own cloud, or -1.
    """
    xyz = as_rows("xyz", xyz, 3).detach()
    boxes = as_boxes("boxes", boxes, beside=xyz)
    offsets, box_offsets = paired_offsets(offsets, xyz, "box_offsets", box_offsets, boxes)
    owners = offsets.new_empty(xyz.shape[0])
    _find_owners(xyz if xyz.dtype == torch.float64 else xyz.float(), offsets, boxes, box_offsets, owners)
    return owners


@kernel("points_in_boxes", writes=["owners"])
def _find_owners(xyz: Tensor, offsets: Tensor, boxes: Tensor, box_offsets: Tensor, owners: Tensor) -> None:
    points = (xyz.double().contiguous(), len(xyz), offsets, len(offsets) - 1)
    launch_over(len(xyz), "points_in_boxes.cu", "points_in_boxes", *points, boxes, len(boxes), box_offsets, owners)


@on_any_device
def box_query(
    xyz: Array, boxes: Array, max_points: int, *, offsets: Offsets | None = None, box_offsets: Offsets | None = None
) -> Tensor:
    """Find the points in each box, in the box's own cloud. Faces count as inside, and boxes may share points.

    Args:
        xyz: `[N, 3]` points.
        boxes: `[M, 7]` x y z l w h yaw, in the points' unit.
        max_points: The most to list for one box.
        offsets: `[B + 1]` where each cloud's rows start, and then N. None is one cloud.
        box_offsets: `[B + 1]` likewise for the boxes.

    Returns:
        `[M, max_points]` the lowest indices in rising order, padded with -1.
    """
    xyz = as_rows("xyz", xyz, 3).detach()
    boxes = as_boxes("boxes", boxes, beside=xyz)
    offsets, box_offsets = paired_offsets(offsets, xyz, "box_offsets", box_offsets, boxes)
    members = offsets.new_empty(len(boxes), as_count("max_points", max_points, least=1))
    _find_members(xyz.double().contiguous(), offsets, boxes, box_offsets, members)
    return members


@kernel("box_query", writes=["members"])
def _find_members(xyz: Tensor, offsets: Tensor, boxes: Tensor, box_offsets: Tensor, members: Tensor) -> None:
    points, (count, wanted) = (xyz, len(xyz), offsets, len(offsets) - 1), members.shape
    launch_over(count * WARP, "box_query.cu", "box_query", *points, boxes, count, box_offsets, wanted, members)
