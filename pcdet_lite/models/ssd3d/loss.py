"""3DSSD's targets and losses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from pcdet_lite import ops
from pcdet_lite.models.ssd3d.backbone import Foreground
from pcdet_lite.models.ssd3d.coder import decode_boxes
from pcdet_lite.models.ssd3d.head import Output
from pcdet_lite.nn.heading import Heading
from pcdet_lite.nn.set_abstraction import even_offsets
from pcdet_lite.structures import Batch
from pcdet_lite.structures.geometry import CORNER_SIGNS

Term = Literal["score", "centre", "size", "direction", "angle", "corner", "shift", "foreground"]

EPSILON = 1e-6
POSITIVE_DISTANCE = 10.0  # from the box's top centre
SEED_MARGIN = 0.05


@dataclass(frozen=True)
class Assignment:
    """Which of the packed points lie in a box."""

    rows: Tensor  # [P] the points in a box that counts
    boxes: Tensor  # [P, 7] their boxes
    labels: Tensor  # [P]
    background: Tensor  # [B·N] bool: in no box, not even an ignored one


@dataclass(frozen=True)
class Loss:
    heading: Heading
    score_target: Literal["centerness", "iou"]
    beta: float
    weights: Mapping[Term, float]

    def __call__(self, output: Output, batch: Batch) -> dict[str, Tensor]:
        positives = assign(output.candidates, batch, batch.boxes, POSITIVE_DISTANCE)
        candidates = output.candidates.flatten(0, 1).index_select(0, positives.rows)
        codes = output.box_codes.flatten(0, 1).index_select(0, positives.rows)
        boxes = decode_boxes(candidates, codes, self.heading, guide=positives.boxes[:, 6])

        terms: dict[Term, Tensor] = {
            "score": self._score(output.class_logits.flatten(0, 1), positives, candidates, boxes),
            **self._box_terms(candidates, codes, boxes, positives.boxes),
            "shift": self._shift(output, batch),
        }
        if output.foreground:
            terms["foreground"] = torch.stack([_foreground(scored, batch) for scored in output.foreground]).sum()
        return {name: self.weights.get(name, 1.0) * term for name, term in terms.items()}

    def _score(self, logits: Tensor, positives: Assignment, candidates: Tensor, boxes: Tensor) -> Tensor:
        with torch.no_grad():
            targets = torch.zeros_like(logits)
            if self.score_target == "centerness":
                targets[positives.rows, positives.labels] = centerness(candidates, positives.boxes)
            else:
                targets[positives.rows, positives.labels] = ops.box_iou_bev(
                    boxes.nan_to_num(), positives.boxes
                ).diagonal()
            counted = positives.background.index_fill(0, positives.rows, True)
        losses = F.binary_cross_entropy_with_logits(logits, targets, reduction="none")
        return (losses * counted[:, None]).sum() / (counted.sum() * logits.shape[1] + EPSILON)

    def _box_terms(self, candidates: Tensor, codes: Tensor, boxes: Tensor, truth: Tensor) -> dict[Term, Tensor]:
        direction, angle = self.heading.losses(codes[:, 6:], truth[:, 6], self.beta)
        sums: dict[Term, Tensor] = {
            "centre": self._distance(codes[:, :3], truth[:, :3] - candidates),
            "size": self._distance(codes[:, 3:6], truth[:, 3:6] / 2),
            "direction": direction.sum(),
            "angle": angle.sum(),
            "corner": self._distance(corners(boxes), corners(truth)),
        }
        return {name: total / (len(truth) + EPSILON) for name, total in sums.items()}

    def _shift(self, output: Output, batch: Batch) -> Tensor:
        voters = assign(output.seeds, batch, _with_margin(batch.boxes))
        seeds, shifts = (values.flatten(0, 1).index_select(0, voters.rows) for values in (output.seeds, output.shifts))
        centres = voters.boxes[:, :3] + _beside(voters.boxes, [0, 0, SEED_MARGIN])
        return self._distance(shifts, centres - seeds) / (len(seeds) + EPSILON)

    def _distance(self, values: Tensor, targets: Tensor) -> Tensor:
        return F.smooth_l1_loss(values, targets, reduction="sum", beta=self.beta)


def assign(xyz: Tensor, batch: Batch, boxes: Tensor, max_distance: float | None = None) -> Assignment:
    """Give each of `[B, N, 3]` points the first of the batch's boxes, as `boxes` sizes them, that holds it."""
    packed = xyz.detach().flatten(0, 1)
    owner = ops.points_in_boxes(packed, boxes, offsets=even_offsets(xyz), box_offsets=batch.box_offsets)
    # An owner of -1 picks the appended row.
    counts = ~F.pad(batch.box_ignore, (0, 1), value=True)[owner]
    if max_distance is not None:
        owned = F.pad(boxes, (0, 0, 0, 1))[owner]
        counts &= (packed - owned[:, :3] - F.pad(owned[:, 5:6] / 2, (2, 0))).norm(dim=1) < max_distance
    rows = counts.nonzero()[:, 0]
    return Assignment(rows, boxes[owner[rows]], batch.box_labels[owner[rows]], owner < 0)


def centerness(xyz: Tensor, boxes: Tensor) -> Tensor:
    """[P] 1 at a box's centre and 0 on its faces: the geometric mean, over the axes, of near face ÷ far face."""
    offset, half = _rotate(xyz - boxes[:, :3], -boxes[:, 6]).abs(), boxes[:, 3:6] / 2
    return ((half - offset).clamp(min=0) / (half + offset)).prod(dim=1) ** (1 / 3)


def corners(boxes: Tensor) -> Tensor:
    """[P, 7] -> [P, 8, 3]."""
    local = _beside(boxes, CORNER_SIGNS) * boxes[:, None, 3:6] / 2
    return _rotate(local, boxes[:, None, 6]) + boxes[:, None, :3]


def _foreground(scored: Foreground, batch: Batch) -> Tensor:
    inside, logits = assign(scored.xyz, batch, _with_margin(batch.boxes)), scored.logits.flatten()
    misses, alarms = F.softplus(-logits.index_select(0, inside.rows)), F.softplus(logits) * inside.background
    # Each side counts alike, however few points lie on objects: a missed object cannot be won back later.
    return misses.sum() / (len(misses) + EPSILON) + alarms.sum() / (inside.background.sum() + EPSILON)


def _with_margin(boxes: Tensor) -> Tensor:
    """Grown on every side, then lowered by as much: points lie on an object's surface, and so on its box's faces."""
    return boxes + SEED_MARGIN * _beside(boxes, [0, 0, -1, 2, 2, 2, 0])


def _beside(tensor: Tensor, values: Sequence) -> Tensor:
    """Constants on the tensor's device. `new_tensor` would wait for the GPU to finish its queue."""
    return torch.tensor(values, dtype=tensor.dtype).to(tensor.device, non_blocking=True)


def _rotate(vectors: Tensor, angle: Tensor) -> Tensor:
    x, y, z = vectors.unbind(-1)
    cos, sin = angle.cos(), angle.sin()
    return torch.stack([cos * x - sin * y, sin * x + cos * y, z], dim=-1)
