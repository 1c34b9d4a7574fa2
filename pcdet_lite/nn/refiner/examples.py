"""What the refiner learns on: some of the first stage's boxes, and true boxes that are slightly wrong."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from pcdet_lite import ops
from pcdet_lite.nn.refiner.regions import Regions, corrected, scattered
from pcdet_lite.ops.backend.arguments import constant
from pcdet_lite.ops.reference import to_box_frame
from pcdet_lite.structures import Batch, Decoded

PROPOSED, JITTERED = 6, 12  # boxes of each kind, for each cloud
BEST_PROPOSALS = 40  # among which those are drawn
SHIFT_SHARE, SHIFT = 0.06, (0.08, 0.08, 0.03)  # a jittered centre's spread is this share of the side, plus this
SIZE_SPREAD, YAW_SPREAD = (0.12, 0.08, 0.08), 0.15
STRETCH = 0.15  # of each axis of a region, so that sizes are measured and not remembered


@dataclass(frozen=True)
class Examples:
    """R regions, each with the true box that overlaps its own the most."""

    regions: Regions
    targets: Tensor  # [R, 7] in the region's frame, and turned by π where that is nearer
    overlaps: Tensor  # [R] the 3D IoU with the target. At 0 the target means nothing.
    ignored: Tensor  # [R] bool

    @classmethod
    def draw(cls, batch: Batch, proposals: Sequence[Decoded]) -> "Examples":
        boxes, cloud = (torch.cat(parts) for parts in zip(*_proposed(proposals), _jittered(batch), strict=True))
        cloud, order = cloud.sort(stable=True)
        boxes, box_offsets = boxes[order], torch.searchsorted(cloud, torch.arange(len(batch) + 1, device=cloud.device))
        regions = Regions.around(boxes, box_offsets, scattered(batch.points, batch.offsets), batch.offsets)

        # Before the true boxes stands one that overlaps nothing, for the regions that have none.
        ious = ops.box_iou_3d(boxes, batch.boxes) * (cloud[:, None] == batch.box_cloud)
        overlaps, match = F.pad(ious, (1, 0)).max(dim=1)
        true = F.pad(batch.boxes, (0, 0, 1, 0))[match].where(overlaps[:, None] > 0, boxes)
        turn = (true[:, 6:] - boxes[:, 6:] + torch.pi / 2) % torch.pi - torch.pi / 2
        targets = torch.cat([to_box_frame(true[:, :3], boxes), true[:, 3:6], turn], dim=1)
        return cls(*_stretched(regions, targets), overlaps, F.pad(batch.box_ignore, (1, 0))[match] & (overlaps > 0))


def _proposed(proposals: Sequence[Decoded]) -> list[tuple[Tensor, Tensor]]:
    """For each cloud, `[P, 7]` of its proposals and `[P]` its index."""
    drawn = []
    for cloud, found in enumerate(proposals):
        best = found.scores.argsort(descending=True)[:BEST_PROPOSALS]
        rows = best[torch.rand_like(best, dtype=torch.float32).argsort()[:PROPOSED]]
        drawn.append((found.boxes[rows].float(), torch.full_like(rows, cloud)))
    return drawn


def _jittered(batch: Batch) -> tuple[Tensor, Tensor]:
    """`[J, 7]` wrong copies of the true boxes, and `[J]` their clouds."""
    count, device = len(batch.boxes), batch.boxes.device
    order = (torch.rand(count, device=device) + batch.box_ignore).argsort()
    rows = order[torch.arange(JITTERED * len(batch) * (count > 0), device=device) % max(count, 1)]
    boxes = batch.boxes[rows]
    # A first stage hardly knows which way a square footprint points.
    squareness = boxes[:, 3:5].amin(dim=1, keepdim=True) / boxes[:, 3:5].amax(dim=1, keepdim=True).clamp(min=1e-6)
    shift, sizes = SHIFT_SHARE * boxes[:, 3:6] + constant(SHIFT, boxes), constant(SIZE_SPREAD, boxes)
    spreads = torch.cat([shift, sizes.expand_as(shift), YAW_SPREAD + squareness**4], dim=1)
    errors = spreads * torch.randn_like(spreads) * torch.empty_like(squareness).uniform_(0.3, 1.2)
    errors[:, 6:] += torch.pi * (torch.rand_like(squareness) < 0.5)
    return corrected(boxes, errors), batch.box_cloud[rows]


def _stretched(regions: Regions, targets: Tensor) -> tuple[Regions, Tensor]:
    factors = torch.empty_like(regions.sizes).uniform_(1 - STRETCH, 1 + STRETCH)
    points = regions.points * F.pad(factors, (0, regions.points.shape[2] - 3), value=1.0)[:, None]
    targets = targets * F.pad(factors.repeat(1, 2), (0, 1), value=1.0)
    return Regions(regions.sizes * factors, points, regions.counts), targets
