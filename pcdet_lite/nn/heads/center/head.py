"""The centre head's network, loss and decoding."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from pcdet_lite.nn.backbones.bev import conv_block
from pcdet_lite.nn.heads.center.branches import Branches
from pcdet_lite.nn.heads.center.groups import check_groups, choose_groups
from pcdet_lite.nn.heads.center.targets import Centres, Grid, draw_heatmap, regressing_cells
from pcdet_lite.nn.heads.heading import AxisHeading, VectorHeading
from pcdet_lite.nn.heads.overlap import QUALITY_GAIN, decoupled_iou
from pcdet_lite.nn.nms import NMS
from pcdet_lite.ops.backend.arguments import constant
from pcdet_lite.structures import Batch, Choice, DataSpec, DataStats, Decoded, UserError

Term = Literal["heatmap", "offset", "height", "size", "angle", "direction", "velocity", "quality", "iou"]

HEATMAP_BIAS = -2.19  # a first guess of 0.1
MIN_LOGIT = -9.21  # of 1e-4. Background below it has no gradient, which would be a slow subnormal number.
LOG_SIZE_LIMIT = 7.0
CANDIDATES_PER_BOX = 6
STRAY_DISTANCE = 10.0  # a centre this far outside the extent is no object
MIN_MAX_BOXES, BOXES_PER_OBJECT = 500, 5


@dataclass(frozen=True)
class CenterMaps:
    """The output of `CenterHead`.

    Args:
        heat: `[B, H, W, classes]` float32 logits, with the classes in the order of the head's groups.
        codes: `[B, H, W, groups, D]` the box at each cell: its centre's x and y in cells from the cell's low corner, z,
            the logarithms of l, w and h, the heading's code and, if the head has them, vx, vy and the IoU's logit.
    """

    heat: Tensor
    codes: Tensor


class CenterHead(nn.Module):
    """CenterPoint's head (Yin et al., 2021): a heatmap of objects' centres, and a box at each cell of the map.

    Args:
        in_channels: The channels of the map `[B, C, H, W]`.
        data: The classes.
        groups: Lists of class names, each class once. A group shares its box outputs, and is suppressed together.
            None is one group of all the classes.
        velocity: Also predict vx and vy.
        suppression: How the boxes of one group suppress each other.
        width: Of the convolution that all outputs share.
        branch_width: Of each output's own two convolutions. With None, one 1×1 convolution gives all outputs.
        heading: `vector` is the paper's cosine and sine. `axis` predicts the long axis, and front or back apart.
        reach: Cells up to this far from a centre's cell learn its box too.
        box_weight: Multiplies every loss term but the heatmap's.
        loss_weights: By term, 1 by default: heatmap, offset, height, size, angle, direction, velocity, quality.
        per_group: OpenPCDet's limits for each group: the candidates before suppression, and the boxes after it.
        margins: How far a box's centre may lie outside the range: below it in x, y and z, then above it.
        iou_loss: The weight of a loss on the box's IoU. None is no such loss.
        iou_power: Predict each box's IoU, and multiply its score by this power of it. None predicts no IoU.
    """

    channel_label: Tensor
    channel_group: Tensor
    label_channel: Tensor

    def __init__(
        self,
        in_channels: int,
        data: DataSpec,
        groups: Sequence[Sequence[str]] | None,
        velocity: bool,
        suppression: NMS,
        width: PositiveInt = 64,
        branch_width: PositiveInt | None = 64,
        heading: Literal["vector", "axis"] = "vector",
        reach: NonNegativeInt = 0,
        box_weight: NonNegativeFloat = 0.25,
        loss_weights: dict[Term, NonNegativeFloat] | None = None,
        per_group: tuple[PositiveInt, PositiveInt] | None = None,
        margins: tuple[float, float, float, float, float, float] = (STRAY_DISTANCE,) * 6,
        iou_loss: PositiveFloat | None = None,
        iou_power: PositiveFloat | None = None,
    ) -> None:
        super().__init__()
        groups = [data.classes] if groups is None else groups
        check_groups(groups, data.classes)
        if suppression.radii is not None and len(suppression.radii) != len(groups):
            raise UserError(f"model.head.suppression.radii needs {len(groups)} values, one for each group, or null.")
        self.groups, self.velocity, self.suppression, self.reach = len(groups), velocity, suppression, reach
        self.box_weight, self.loss_weights = box_weight, loss_weights or {}
        self.per_group, self.margins, self.group_sizes = per_group, margins, [*map(len, groups)]
        self.heading = VectorHeading() if heading == "vector" else AxisHeading()
        self.iou_loss, self.iou_power = iou_loss, iou_power
        self.code_sizes = [2, 1, 3, self.heading.channels, 2 * velocity, int(iou_power is not None)]
        heat_sizes, branch_sizes = self.group_sizes, [size for size in self.code_sizes if size] * len(groups)

        labels = torch.tensor([data.classes.index(name) for group in groups for name in group])
        self.register_buffer("channel_label", labels, persistent=False)
        self.register_buffer("label_channel", labels.argsort(), persistent=False)
        self.register_buffer("channel_group", torch.repeat_interleave(torch.tensor(heat_sizes)), persistent=False)

        self.shared = conv_block(in_channels, width)
        self.heat = Branches(width, branch_width, heat_sizes, HEATMAP_BIAS)
        self.codes = Branches(width, branch_width, branch_sizes, 0.0)

    @staticmethod
    def choose(data: DataSpec, stats: DataStats) -> dict[str, Choice]:
        """Return values for the settings that may be `auto`, by their keys under `model`."""
        objects = round(stats.objects_per_view)
        return {
            "head.groups": choose_groups(stats.box_sizes),
            "head.velocity": Choice(data.velocity, f"the labels have {'one' if data.velocity else 'none'}"),
            "head.suppression.max_boxes": Choice(
                max(MIN_MAX_BOXES, BOXES_PER_OBJECT * objects),
                f"{BOXES_PER_OBJECT} times a frame's usual {objects} objects, and at least {MIN_MAX_BOXES}",
            ),
        }

    def forward(self, bev: Tensor) -> CenterMaps:
        """Return the heatmap and the box codes of a map `[B, C, H, W]`."""
        shared = self.shared(bev)
        return CenterMaps(self.heat(shared).float(), self.codes(shared).unflatten(-1, (self.groups, -1)))

    def losses(self, maps: CenterMaps, batch: Batch) -> dict[str, Tensor]:
        """Return the weighted loss terms: each group's, divided by its objects in the batch, summed over the groups."""
        centres = Centres.of(batch, Grid.over(batch, *maps.heat.shape[1:3]))
        channel = self.label_channel[batch.box_labels]
        group = self.channel_group[channel]
        objects = maps.heat.new_zeros(self.groups).index_add_(0, group, centres.counted.float()).clamp(min=1)

        heat, ignored = draw_heatmap(batch, centres, channel, len(self.channel_label))
        focal = focal_loss(maps.heat.flatten(0, 2), heat, ignored)
        terms: dict[Term, Tensor] = {"heatmap": (focal / objects[self.channel_group]).sum()}

        rows, offsets, shares = regressing_cells(centres, group, self.groups, self.reach, len(batch))
        codes = maps.codes.flatten(0, 3).index_select(0, rows.flatten()).float()
        targets = (values.repeat_interleave(rows.shape[1], dim=0) for values in (batch.boxes, batch.box_velocity))
        weights = (self.box_weight * shares / objects[group, None]).flatten()
        for name, errors in self._box_errors(codes, offsets.flatten(0, 1), centres.grid.cell, *targets).items():
            terms[name] = (weights * errors).sum()
        return {name: self.loss_weights.get(name, 1.0) * term for name, term in terms.items()}

    def rescored(self, scores: Tensor, quality: Tensor) -> Tensor:
        """The heatmap's scores, lowered where the logits in `quality` predict a poor IoU."""
        return scores * (quality.sigmoid() * QUALITY_GAIN).clamp(max=1) ** (self.iou_power or 0)

    def decode(self, maps: CenterMaps, batch: Batch, score_threshold: float) -> list[Decoded]:
        """Return each cloud's boxes after suppression."""
        _, height, width, channels = maps.heat.shape
        grid, (logits, best) = Grid.over(batch, height, width), self._candidates(maps.heat)
        (low, high), (below, above) = (constant(bounds, logits).split(3) for bounds in (batch.extent, self.margins))
        detections = []
        for scores, index, codes in zip(logits.sigmoid(), best, maps.codes, strict=True):
            cell, channel = index // channels, index % channels
            group = self.channel_group[channel]
            offset, z, size, heading, velocity, quality = (
                codes.flatten(0, 1)[cell, group].float().split(self.code_sizes, dim=1)
            )
            if self.iou_power is not None:
                scores = self.rescored(scores, quality[:, 0])
            xy = (torch.stack([cell % width, cell // width], dim=1) + offset) * grid.cell + grid.low
            size = size.clamp(-LOG_SIZE_LIMIT, LOG_SIZE_LIMIT).exp()
            boxes = torch.cat([xy, z, size, self.heading.decode(heading)[:, None]], dim=1)
            stray = ((boxes[:, :3] < low - below) | (boxes[:, :3] > high + above)).any(dim=1)
            boxes = boxes.masked_fill(stray[:, None], torch.nan)  # which suppression drops
            candidates = Decoded(boxes, scores, self.channel_label[channel], velocity if self.velocity else None)
            detections.append(self._limited(self.suppression(candidates, group, score_threshold)))
        return detections

    def inherit(self, source: "CenterHead", labels: Mapping[int, int]) -> list[int]:
        """Take another head's outputs for the classes that it knows, given as its label for each of ours.

        Returns:
            Our labels whose heatmap was taken. A group's branch comes from one group, so another's class stays new.
        """
        channels = {int(self.label_channel[ours]): int(source.label_channel[theirs]) for ours, theirs in labels.items()}
        taken = self.heat.inherit(source.heat, channels)
        groups = {int(self.channel_group[ours]): int(source.channel_group[channels[ours]]) for ours in reversed(taken)}
        size, source_size = sum(self.code_sizes), sum(source.code_sizes)
        shared = [  # either may lack the velocity or the IoU
            (sum(self.code_sizes[:part]) + i, sum(source.code_sizes[:part]) + i)
            for part, sizes in enumerate(zip(self.code_sizes, source.code_sizes, strict=True))
            for i in range(min(sizes))
        ]
        codes = {g * size + ours: h * source_size + theirs for g, h in groups.items() for ours, theirs in shared}
        self.codes.inherit(source.codes, codes)
        return self.channel_label[taken].tolist()

    def _candidates(self, heat: Tensor) -> tuple[Tensor, Tensor]:
        """Return `[B, K]` the best logits of `[B, H, W, classes]`, and their indices in a cloud's flattened map."""
        if self.per_group is None:
            flat = heat.flatten(1)
            logits, best = flat.topk(min(CANDIDATES_PER_BOX * self.suppression.max_boxes, flat.shape[1]))
            return logits, best
        indices, first = [], 0
        for size in self.group_sizes:
            flat = heat[..., first : first + size].flatten(1)
            best = flat.topk(min(self.per_group[0], flat.shape[1])).indices
            indices.append(best // size * heat.shape[3] + best % size + first)
            first += size
        best = torch.cat(indices, dim=1)
        return heat.flatten(1).gather(1, best), best

    def _limited(self, ranked: Decoded) -> Decoded:
        if self.per_group is None:
            return ranked
        group = self.channel_group[self.label_channel[ranked.labels]]
        is_member = group[:, None] == torch.arange(self.groups, device=group.device)
        return ranked[((is_member.long().cumsum(0) * is_member).sum(1) <= self.per_group[1]).nonzero()[:, 0]]

    def _box_errors(
        self, codes: Tensor, offsets: Tensor, cell: Tensor, boxes: Tensor, velocities: Tensor
    ) -> dict[Term, Tensor]:
        """Return each term's `[P]` errors of P box codes."""
        offset, z, size, heading, velocity, quality = codes.split(self.code_sizes, dim=1)
        direction, angle = self.heading.losses(heading, boxes[:, 6], beta=0.0)
        errors: dict[Term, Tensor] = {
            "offset": (offset - offsets).abs().sum(dim=1),
            "height": (z[:, 0] - boxes[:, 2]).abs(),
            "size": (size - boxes[:, 3:6].log().clamp(-LOG_SIZE_LIMIT, LOG_SIZE_LIMIT)).abs().sum(dim=1),
            "angle": angle,
        }
        if isinstance(self.heading, AxisHeading):
            errors["direction"] = direction
        if self.velocity:
            # An unknown velocity must be replaced before it is masked: NaN times zero is NaN.
            errors["velocity"] = ((velocity - velocities.nan_to_num()).abs() * velocities.isfinite()).sum(dim=1)
        if self.iou_loss or self.iou_power:
            sides, xy = size.clamp(-LOG_SIZE_LIMIT, LOG_SIZE_LIMIT).exp(), boxes[:, :2] + (offset - offsets) * cell
            yaw = self.heading.decode(heading.detach())[:, None]  # an angle's gradient is unbounded near a code of 0
            iou = decoupled_iou(torch.cat([xy, z, sides, yaw], dim=1), boxes)
            if self.iou_loss:
                errors["iou"] = self.iou_loss * (1 - iou)
            if self.iou_power:
                errors["quality"] = F.binary_cross_entropy_with_logits(quality[:, 0], iou.detach(), reduction="none")
        return errors


def focal_loss(logits: Tensor, heat: Tensor, ignored: Tensor) -> Tensor:
    """Return each channel's summed focal loss for `[cells, channels]` logits. Peaks count even on `ignored` cells."""
    misses = (-logits).sigmoid().square() * F.softplus(-logits)
    floored = logits.clamp(min=MIN_LOGIT)
    alarms = floored.sigmoid().square() * F.softplus(floored) * ((1 - heat) ** 4 * ~ignored[:, None])
    return torch.where(heat == 1, misses, alarms).sum(dim=0)
