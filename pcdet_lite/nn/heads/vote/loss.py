"""3DSSD's targets and losses."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from pcdet_lite import ops
from pcdet_lite.nn.heads.heading import Heading
from pcdet_lite.nn.heads.overlap import decoupled_iou
from pcdet_lite.nn.heads.vote.candidates import Candidates, Foreground, VoteOutput
from pcdet_lite.nn.layers.set_abstraction import even_offsets
from pcdet_lite.ops.backend.arguments import constant
from pcdet_lite.structures import Batch
from pcdet_lite.structures.geometry import CORNER_SIGNS

Term = Literal["score", "centre", "size", "direction", "angle", "corner", "shift", "foreground", "iou"]

EPSILON = 1e-6
POSITIVE_DISTANCE = 10.0  # from the box's top centre
SEED_MARGIN = 0.05
MIN_SIZE = 0.1


@dataclass(frozen=True)
class Assignment:
    """The box of each of P packed points. It uses masks, since index lists would make the host wait for a GPU."""

    inside: Tensor  # [P] bool: in a box that counts
    background: Tensor  # [P] bool: in no box, not even an ignored one
    boxes: Tensor  # [P, 7]
    labels: Tensor  # [P]


@dataclass(frozen=True)
class VoteLoss:
    """The loss terms of `VoteHead`, which documents the settings."""

    heading: Heading
    score_target: Literal["centerness", "iou"]
    beta: float
    weights: Mapping[Term, float]
    iou_loss: float | None = None

    def __call__(self, output: VoteOutput, batch: Batch) -> dict[str, Tensor]:
        positives = assign(output.candidates.xyz, batch, batch.boxes, POSITIVE_DISTANCE)
        candidates, codes = (_inside_only(positives, values) for values in (output.candidates.xyz, output.box_codes))
        boxes = decode_boxes(candidates, codes, self.heading, guide=positives.boxes[:, 6])

        terms: dict[Term, Tensor] = {
            "score": self._score(output, positives, boxes),
            **self._box_terms(candidates, codes, boxes, positives),
            "shift": self._shift(output.candidates, batch),
        }
        if foreground := output.candidates.foreground:
            terms["foreground"] = torch.stack([_foreground(scored, batch) for scored in foreground]).sum()
        return {name: self.weights.get(name, 1.0) * term for name, term in terms.items()}

    def _score(self, output: VoteOutput, positives: Assignment, boxes: Tensor) -> Tensor:
        logits, clouds = output.class_logits.flatten(0, 1), len(output.class_logits)
        with torch.no_grad():
            if self.score_target == "centerness":
                quality = centerness(output.candidates.xyz.flatten(0, 1), positives.boxes)
            else:
                pairs = zip(boxes.nan_to_num().chunk(clouds), positives.boxes.chunk(clouds), strict=True)
                iou = ops.box_iou_3d if self.iou_loss else ops.box_iou_bev
                quality = torch.cat([iou(*pair).diagonal() for pair in pairs])
            is_label = positives.labels[:, None] == torch.arange(logits.shape[1], device=logits.device)
            targets = quality[:, None].where(is_label & positives.inside[:, None], 0)
        losses = F.binary_cross_entropy_with_logits(logits, targets, reduction="none")
        return _mean(losses.mean(dim=1), positives.inside | positives.background)

    def _box_terms(self, candidates: Tensor, codes: Tensor, boxes: Tensor, positives: Assignment) -> dict[Term, Tensor]:
        gt_boxes = positives.boxes
        direction, angle = self.heading.losses(codes[:, 6:], gt_boxes[:, 6], self.beta)
        errors: dict[Term, Tensor] = {
            "centre": self._distance(codes[:, :3], gt_boxes[:, :3] - candidates),
            "size": self._distance(codes[:, 3:6], gt_boxes[:, 3:6] / 2),
            "direction": direction,
            "angle": angle,
            "corner": self._distance(corners(boxes), corners(gt_boxes)),
        }
        if self.iou_loss:
            turned = torch.cat([boxes[:, :6], boxes[:, 6:].detach()], dim=1)
            errors["iou"] = self.iou_loss * (1 - decoupled_iou(turned, gt_boxes))
        return {name: _mean(error, positives.inside) for name, error in errors.items()}

    def _shift(self, candidates: Candidates, batch: Batch) -> Tensor:
        voters = assign(candidates.seeds, batch, _with_margin(batch.boxes))
        centres = voters.boxes[:, :3] + constant([0, 0, SEED_MARGIN], voters.boxes)
        errors = self._distance(_inside_only(voters, candidates.shifts), centres - candidates.seeds.flatten(0, 1))
        return _mean(errors, voters.inside)

    def _distance(self, values: Tensor, targets: Tensor) -> Tensor:
        """Return the smooth L1 loss of each of `[P, ...]` rows, summed over its values."""
        return F.smooth_l1_loss(values, targets, reduction="none", beta=self.beta).flatten(1).sum(dim=1)


def decode_boxes(candidates: Tensor, codes: Tensor, heading: Heading, guide: Tensor | None = None) -> Tensor:
    """Turn `[P, 3]` candidates and their `[P, 6 + heading]` codes into `[P, 7]` boxes."""
    centres, sizes = candidates.detach() + codes[:, :3], (2 * codes[:, 3:6]).clamp(min=MIN_SIZE)
    return torch.cat([centres, sizes, heading.decode(codes[:, 6:], guide)[:, None]], dim=1)


def assign(xyz: Tensor, batch: Batch, boxes: Tensor, max_distance: float | None = None) -> Assignment:
    """Assign each of `[B, N, 3]` points to the first box that holds it. `boxes` are the batch's, perhaps enlarged."""
    packed = xyz.detach().flatten(0, 1)
    owner = ops.points_in_boxes(packed, boxes, offsets=even_offsets(xyz), box_offsets=batch.box_offsets)
    # An owner of -1 picks the appended row.
    inside, owned = ~F.pad(batch.box_ignore, (0, 1), value=True)[owner], F.pad(boxes, (0, 0, 0, 1), value=1)[owner]
    if max_distance is not None:
        inside &= (packed - owned[:, :3] - F.pad(owned[:, 5:6] / 2, (2, 0))).norm(dim=1) < max_distance
    return Assignment(inside, owner < 0, owned, F.pad(batch.box_labels, (0, 1))[owner])


def centerness(xyz: Tensor, boxes: Tensor) -> Tensor:
    """Return `[P]`, from 1 at a box's centre to 0 on its faces: the geometric mean of near ÷ far face distances."""
    offset, half = _rotate(xyz - boxes[:, :3], -boxes[:, 6]).abs(), boxes[:, 3:6] / 2
    return ((half - offset).clamp(min=0) / (half + offset)).prod(dim=1) ** (1 / 3)


def corners(boxes: Tensor) -> Tensor:
    """Return the corners `[P, 8, 3]` of `[P, 7]` boxes."""
    local = constant(CORNER_SIGNS, boxes) * boxes[:, None, 3:6] / 2
    return _rotate(local, boxes[:, None, 6]) + boxes[:, None, :3]


def _foreground(scored: Foreground, batch: Batch) -> Tensor:
    points, logits = assign(scored.xyz, batch, _with_margin(batch.boxes)), scored.logits.flatten()
    # Foreground and background weigh the same: later layers cannot find an object whose points were dropped.
    return _mean(F.softplus(-logits), points.inside) + _mean(F.softplus(logits), points.background)


def _inside_only(points: Assignment, values: Tensor) -> Tensor:
    """Pack `[B, N, C]` into `[P, C]`, with zeros outside the boxes so that an overflow there gives no NaN gradient."""
    return values.flatten(0, 1).where(points.inside[:, None], 0)


def _mean(values: Tensor, counted: Tensor) -> Tensor:
    return values.where(counted, 0).sum() / (counted.sum() + EPSILON)


def _with_margin(boxes: Tensor) -> Tensor:
    """Enlarge boxes by SEED_MARGIN and lower them by as much, since an object's points lie on its box's faces."""
    return boxes + SEED_MARGIN * constant([0, 0, -1, 2, 2, 2, 0], boxes)


def _rotate(vectors: Tensor, angle: Tensor) -> Tensor:
    x, y, z = vectors.unbind(-1)
    cos, sin = angle.cos(), angle.sin()
    return torch.stack([cos * x - sin * y, sin * x + cos * y, z], dim=-1)
