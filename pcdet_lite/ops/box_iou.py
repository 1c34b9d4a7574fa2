"""Overlap of rotated `x y z l w h yaw` boxes."""

import torch
from torch import Tensor

from pcdet_lite.ops.backend.arguments import Array, as_boxes, as_tensor
from pcdet_lite.ops.backend.dispatch import kernel, on_any_device
from pcdet_lite.ops.backend.launch import C_TYPES, launch_over


@on_any_device
def box_iou_bev(a: Array, b: Array) -> Tensor:
    """The intersection over union of every pair of boxes' footprints, seen from above. It has no gradient.

    Args:
        a: `[N, 7]` x y z l w h yaw, with z at the centre and yaw in radians.
        b: `[M, 7]` in the same unit.

    Returns:
        `[N, M]` from 0 to 1; float64 if either input is, otherwise float32.
    """
    return _pairwise(as_tensor(a), as_tensor(b), solid=False)


@on_any_device
def box_iou_3d(a: Array, b: Array) -> Tensor:
    """The intersection over union of every pair of boxes' volumes. It has no gradient.

    Args:
        a: `[N, 7]` x y z l w h yaw, with z at the centre and yaw in radians.
        b: `[M, 7]` in the same unit.

    Returns:
        `[N, M]` from 0 to 1; float64 if either input is, otherwise float32.
    """
    return _pairwise(as_tensor(a), as_tensor(b), solid=True)


def _pairwise(a: Tensor, b: Tensor, solid: bool) -> Tensor:
    dtype = torch.float64 if torch.float64 in (a.dtype, b.dtype) else torch.float32
    a, b = as_boxes("a", a), as_boxes("b", b, beside=a)
    iou = a.new_empty(a.shape[0], b.shape[0], dtype=dtype)
    _iou(a, b, solid, iou)
    return iou


@kernel("box_iou", writes=["iou"])
def _iou(a: Tensor, b: Tensor, solid: bool, iou: Tensor) -> None:
    launch_over(iou.numel(), "box_iou.cu", f"box_iou_{C_TYPES[iou.dtype]}", a, len(a), b, len(b), solid, iou)
