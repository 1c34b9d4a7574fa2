"""From one box for each candidate to one for each object."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from pcdet_lite import ops
from pcdet_lite.models.detector import Decoded
from pcdet_lite.models.ssd3d.coder import Heading, decode_boxes
from pcdet_lite.models.ssd3d.head import Output

VOTING_IOU = 0.5


@dataclass(frozen=True)
class Suppression:
    # hulls: the paper's, on axis-aligned outlines. voting: on rotated boxes, each then averaged with its near twins.
    method: Literal["hulls", "voting"]
    iou: float
    max_boxes: int


def decode(output: Output, heading: Heading, suppression: Suppression, score_threshold: float) -> list[Decoded]:
    boxes = decode_boxes(output.candidates.flatten(0, 1), output.box_codes.flatten(0, 1), heading)
    scores, labels = output.class_logits.sigmoid().max(dim=-1)
    clouds = zip(boxes.unflatten(0, scores.shape), scores, labels, strict=True)
    return [_suppress(*cloud, suppression, score_threshold) for cloud in clouds]


def _suppress(boxes: Tensor, scores: Tensor, labels: Tensor, suppression: Suppression, threshold: float) -> Decoded:
    outlines = _hulls(boxes) if suppression.method == "hulls" else boxes.clone()
    # Side by side, each class in a strip of its own, one pass suppresses within classes only.
    outlines[:, 0] += labels * 2 * (boxes[:, 0].abs().amax() + boxes[:, 3:5].amax())
    kept = ops.nms_bev(outlines, scores, suppression.iou)[: suppression.max_boxes]
    kept = kept[scores[kept] >= threshold]
    if suppression.method == "hulls":
        return Decoded(boxes[kept], scores[kept], labels[kept])
    weights = (ops.box_iou_bev(outlines[kept], outlines) > VOTING_IOU) * scores.clamp(min=1e-6) ** 2
    return Decoded(_average(boxes, boxes[kept], weights), scores[kept], labels[kept])


def _hulls(boxes: Tensor) -> Tensor:
    hulls = boxes.clone()
    cos, sin = boxes[:, 6].cos().abs(), boxes[:, 6].sin().abs()
    hulls[:, 3] = cos * boxes[:, 3] + sin * boxes[:, 4]
    hulls[:, 4] = sin * boxes[:, 3] + cos * boxes[:, 4]
    hulls[:, 6] = 0
    return hulls


def _average(boxes: Tensor, leaders: Tensor, weights: Tensor) -> Tensor:
    """Move each of K leaders to the mean of the boxes, by `[K, M]` weights. A box turned by π is the same box."""
    gaps = boxes - leaders[:, None]
    gaps[..., 6] = (gaps[..., 6] + torch.pi / 2) % torch.pi - torch.pi / 2
    return leaders + (weights[..., None] * gaps).sum(dim=1) / weights.sum(dim=1, keepdim=True).clamp(min=1e-12)
