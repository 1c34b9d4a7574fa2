"""Which box holds each point."""

import torch
from torch import Tensor

from pcdet_lite.ops.backend.arguments import Array, Offsets, as_boxes, as_rows, paired_offsets
from pcdet_lite.ops.backend.dispatch import kernel, on_any_device
from pcdet_lite.ops.backend.launch import launch_over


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
