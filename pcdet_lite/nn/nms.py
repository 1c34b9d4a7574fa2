"""From many boxes for each object to one."""

from dataclasses import dataclass, replace
from typing import Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn import functional as F

from pcdet_lite import ops
from pcdet_lite.ops.backend.dispatch import replaceable
from pcdet_lite.structures import Decoded

VOTING_IOU = 0.5
PAIR_BLOCK = 256


@dataclass(frozen=True)
class NMS:
    """Non-maximum suppression: a box goes when a better one of its group, which stays, is too close.

    Args:
        method: `rotated` goes by the IoU of the footprints, and `hulls` by that of their axis-aligned outlines.
            `voting` is `rotated`, and then averages each box with its near twins. `circle` goes by the centres.
        iou: The overlap above which a box goes, from 0 to 1.
        max_boxes: The most to keep of one cloud.
        radii: For `circle`: each group's distance, in the model's frame. None is the better box's shorter side.
    """

    method: Literal["rotated", "hulls", "voting", "circle"]
    iou: NonNegativeFloat
    max_boxes: PositiveInt
    radii: tuple[PositiveFloat, ...] | None = None

    def __post_init__(self) -> None:
        if self.radii is not None and self.method != "circle":
            raise ValueError("radii count only with method=circle")

    def __call__(self, detections: Decoded, groups: Tensor, score_threshold: float) -> Decoded:
        """`groups` [M] says which of one cloud's boxes compete. Boxes that are not finite are dropped."""
        finite = (detections.boxes.sum(dim=1) + detections.scores).isfinite().nonzero()[:, 0]
        detections, groups = detections[finite], groups[finite]
        outlines = _aabbs(detections.boxes) if self.method == "hulls" else detections.boxes
        # Side by side, each group in a strip of its own, one pass suppresses within groups only.
        largest = F.pad(outlines.abs(), (0, 0, 0, 1)).amax(dim=0)  # zeros if there is no box
        outlines = outlines + F.pad((groups * 2 * (largest[0] + largest[3:5].amax()))[:, None], (0, 6))

        rivals = (detections.scores >= score_threshold).nonzero()[:, 0]
        if self.method == "circle":
            survivors = self._by_distance(detections[rivals], groups[rivals])
        else:
            survivors = ops.nms_bev(outlines[rivals], detections.scores[rivals], self.iou)
        kept = rivals[survivors[: self.max_boxes]]
        if self.method != "voting":
            return detections[kept]
        return replace(detections[kept], boxes=_vote(detections, outlines, kept))

    def _by_distance(self, detections: Decoded, groups: Tensor) -> Tensor:
        """Indices of the boxes that stay, best first."""
        order = detections.scores.argsort(descending=True, stable=True)
        boxes, groups = detections.boxes[order], groups[order]
        radii = boxes[:, 3:5].amin(dim=1) if self.radii is None else boxes.new_tensor(self.radii)[groups]
        distances = torch.hypot(boxes[:, None, 0] - boxes[:, 0], boxes[:, None, 1] - boxes[:, 1])
        better, worse = ((distances <= radii[:, None]) & (groups[:, None] == groups)).triu(1).nonzero().unbind(1)
        return greedy_survivors(order, better, worse)


@replaceable
def greedy_survivors(order: Tensor, better: Tensor, worse: Tensor) -> Tensor:
    """What is left of `order` if the box at each place `worse[p]` goes when that at `better[p]` stays."""
    # Each round settles one more link of every chain of close boxes, so this ends at the greedy result.
    stays = torch.ones_like(order, dtype=torch.bool)
    while not torch.equal(stays, settled := torch.ones_like(stays).index_fill(0, worse[stays[better]], False)):
        stays = settled
    return order[stays]


@replaceable
def overlapping_pairs(a: Tensor, b: Tensor, threshold: float) -> tuple[Tensor, Tensor]:
    """The indices, into `[M, 7]` and into `[N, 7]` boxes, of the pairs whose BEV IoU is above `threshold`."""
    # A block at a time, so that memory grows with the boxes and not with their square.
    blocks = [(ops.box_iou_bev(block, b) > threshold).nonzero() for block in a.split(PAIR_BLOCK)]
    of_a = torch.cat([pairs[:, 0] + number * PAIR_BLOCK for number, pairs in enumerate(blocks)])
    return of_a, torch.cat(blocks)[:, 1]


def _aabbs(boxes: Tensor) -> Tensor:
    aabbs = boxes.clone()
    aabbs[:, 3:5], aabbs[:, 6] = aabb_sizes(boxes), 0
    return aabbs


def aabb_sizes(boxes: Tensor) -> Tensor:
    """[M, 7] -> [M, 2] how far each box spreads along x and y."""
    cos, sin = boxes[:, 6:].cos().abs(), boxes[:, 6:].sin().abs()
    return cos * boxes[:, 3:5] + sin * boxes[:, 3:5].flip(1)


def _vote(detections: Decoded, outlines: Tensor, leaders: Tensor) -> Tensor:
    """[K, 7] each leader moved to the weighted mean of its near twins. A box turned by π is the same box."""
    leader, twin = overlapping_pairs(outlines[leaders], outlines, VOTING_IOU)
    boxes, weights = detections.boxes[leaders], detections.scores[twin, None].clamp(min=1e-6) ** 2
    gaps = detections.boxes[twin] - boxes[leader]
    gaps[:, 6] = (gaps[:, 6] + torch.pi / 2) % torch.pi - torch.pi / 2
    sums = boxes.new_zeros(boxes.shape[0], 8).index_add_(0, leader, torch.cat([weights * gaps, weights], dim=1))
    return boxes + sums[:, :7] / sums[:, 7:].clamp(min=1e-12)
