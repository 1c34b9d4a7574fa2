"""Non-maximum suppression of rotated boxes."""

import torch
from torch import Tensor

from pcdet_lite.ops.backend.arguments import Array, as_boxes, as_tensor
from pcdet_lite.ops.backend.dispatch import kernel, on_any_device
from pcdet_lite.ops.backend.launch import WARP, launch, launch_over
from pcdet_lite.structures.integers import ceil_div

STRIP = 2048  # boxes whose overlaps are held at once on CUDA, which keeps the memory linear


@on_any_device
def nms_bev(boxes: Array, scores: Array, threshold: float) -> Tensor:
    """Non-maximum suppression of rotated boxes, seen from above. Equal scores go to the lowest index.

    Args:
        boxes: `[M, 7]` x y z l w h yaw, with yaw in radians.
        scores: `[M]`.
        threshold: A box goes if its IoU with a better box that stays is above this.

    Returns:
        The indices of the boxes that stay, best first.
    """
    boxes, scores = as_boxes("boxes", boxes), as_tensor(scores).detach()
    if scores.shape != boxes.shape[:1]:
        raise ValueError(f"scores must have shape [{len(boxes)}], one for each box, not {list(scores.shape)}.")
    if not threshold >= 0:
        raise ValueError(f"threshold is an IoU and must be at least 0, not {threshold}.")
    if boxes.is_cpu and (scores.isnan().any() or not boxes.isfinite().all()):
        raise ValueError("boxes must be finite, and scores must not be NaN.")
    order = scores.to(boxes.device).argsort(descending=True, stable=True)
    keep = torch.empty_like(order, dtype=torch.bool)
    _suppress(boxes.index_select(0, order), float(threshold), keep)
    return order[keep]


@kernel("nms_bev", writes=["keep"])
def _suppress(ranked: Tensor, threshold: float, keep: Tensor) -> None:
    count = len(ranked)
    words = ceil_div(count, WARP)
    overlaps = ranked.new_empty(min(count, STRIP), words, dtype=torch.int32)  # a bit per pair
    removed = overlaps.new_zeros(words)
    for first in range(0, count, STRIP):
        rows = min(STRIP, count - first)
        launch_over(rows * words * WARP, "nms.cu", "mark_overlaps", ranked, count, first, rows, threshold, overlaps)
        launch("nms.cu", "sweep", 1, 256, overlaps, count, first, rows, removed, keep)
