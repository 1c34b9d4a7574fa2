"""The refiner's network, losses and use."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from pcdet_lite.nn.heads.overlap import QUALITY_GAIN, decoupled_iou
from pcdet_lite.nn.layers.mlp import SafeBatchNorm1d, mlp
from pcdet_lite.nn.refiner.examples import Examples
from pcdet_lite.nn.refiner.regions import POINTS, Regions, at_origin, corrected, scattered
from pcdet_lite.ops.backend.arguments import constant
from pcdet_lite.structures import Batch, Decoded
from pcdet_lite.structures.integers import ceil_div

PASSES = 2
CORRECTION_UNITS = (0.3, 0.3, 0.3, 0.2, 0.2, 0.2, 0.2)  # what an output of 1 stands for
LARGEST_OUTPUT = 10.0
SMALLEST_SIDE = 0.01
LEAST_OVERLAP = 0.2  # of a box with the true one that it learns to become
IOU_WEIGHT, QUALITY_WEIGHT = 2.0, 2.0


class BoxRefiner(nn.Module):
    """A second stage, after LiDAR R-CNN (Li et al., 2021): corrects each box and its score from the points around it.

    A PointNet sees those points in the box's own frame. There all objects of a kind look alike, wherever they stand
    and point, so few labels teach it. It knows no classes, and shares no weights with the first stage.

    Args:
        in_channels: The columns of a point: xyz and its features.
        width: Of the layers over points. Those over boxes are twice as wide.
    """

    def __init__(self, in_channels: int, width: PositiveInt) -> None:
        super().__init__()
        self.points = mlp([in_channels + 6, ceil_div(width, 2), width])
        self.own, self.context = nn.Linear(width, width, bias=False), nn.Linear(width, width)
        self.in_context = nn.Sequential(SafeBatchNorm1d(width), nn.ReLU(inplace=True), *mlp([width, 2 * width]))
        self.boxes, self.output = mlp([3 * width + 4, 2 * width, 2 * width]), nn.Linear(2 * width, 8)
        for weight in self.output.parameters():
            nn.init.zeros_(weight)

    def forward(self, regions: Regions) -> tuple[Tensor, Tensor]:
        """Return each box's `[R, 7]` correction, and `[R]` the logit of its IoU after that."""
        sizes, xyz = regions.sizes.clamp(min=SMALLEST_SIDE), regions.points[..., :3]
        half = sizes[:, None] / 2  # the points alone would not say where the box's faces are
        rows = self.points(torch.cat([regions.points, xyz / half, half - xyz.abs()], dim=-1).flatten(0, 1))
        first = _region_max(rows)
        rows = self.own(rows).unflatten(0, (-1, POINTS)) + self.context(first)[:, None]
        second, counts = _region_max(self.in_context(rows.flatten(0, 1))), regions.counts[:, None]
        outputs = self.output(self.boxes(torch.cat([second, first, sizes.log(), (counts + 1.0).log()], dim=1))).float()
        corrections = outputs[:, :7].clamp(-LARGEST_OUTPUT, LARGEST_OUTPUT) * constant(CORRECTION_UNITS, outputs)
        return corrections * (counts > 0), outputs[:, 7]

    def losses(self, batch: Batch, proposals: Sequence[Decoded]) -> dict[str, Tensor]:
        """Return the weighted loss terms. `proposals` are the first stage's boxes in each cloud."""
        examples = Examples.draw(batch, proposals)
        regions, targets, counted = examples.regions, examples.targets, ~examples.ignored
        corrections, quality = self(regions)
        boxes = corrected(at_origin(regions.sizes), corrections)
        iou = decoupled_iou(boxes, targets)
        ratios = boxes[:, 3:6].clamp(min=SMALLEST_SIDE) / targets[:, 3:6].clamp(min=SMALLEST_SIDE)
        gaps = torch.cat([boxes[:, :3] - targets[:, :3], ratios.log(), boxes[:, 6:] - targets[:, 6:]], dim=1)
        is_near = counted & (examples.overlaps > LEAST_OVERLAP) & (regions.counts > 0)
        doubts = F.binary_cross_entropy_with_logits(quality, iou.detach() * (examples.overlaps > 0), reduction="none")
        return {
            "refined_box": _mean(gaps.abs().sum(dim=1) + IOU_WEIGHT * (1 - iou), is_near),
            "refined_quality": QUALITY_WEIGHT * _mean(doubts, counted),
        }

    def refine(self, found: Decoded, points: Tensor, score_threshold: float) -> Decoded:
        """Return one cloud's boxes, corrected from its `[N, 3 + F]` points. No score rises, and low ones go."""
        if not torch.compiler.is_compiling() and not len(found.boxes):  # as in many tiles
            return found
        ends = torch.arange(2, device=points.device)
        offsets = ends * points.shape[0]
        points = scattered(points, offsets)
        boxes = F.pad(found.boxes.float(), (0, 0, 0, 1))  # one more spares an exported graph layers with no rows
        for _ in range(PASSES):
            corrections, quality = self(Regions.around(boxes, ends * boxes.shape[0], points, offsets))
            boxes = corrected(boxes, corrections).nan_to_num()  # a diverged model's, whose scores drop them
        scores = F.pad(found.scores, (0, 1), value=torch.nan) * (QUALITY_GAIN * quality.sigmoid()).clamp(max=1)
        kept = (scores >= score_threshold).nonzero()[:, 0]
        return replace(found[kept], boxes=boxes[kept], scores=scores[kept])


def _region_max(rows: Tensor) -> Tensor:
    """[R × POINTS, C] -> [R, C]"""
    regions = rows.unflatten(0, (-1, POINTS))
    return regions.max(dim=1).values if rows.requires_grad else regions.amax(dim=1)  # each is the quicker there


def _mean(values: Tensor, counted: Tensor) -> Tensor:
    return (values * counted).sum() / counted.sum().clamp(min=1)
