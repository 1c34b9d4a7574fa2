"""From the head's numbers to one box for each candidate, and then for each object."""

import torch
from torch import Tensor

from pcdet_lite.nn.heads.heading import Heading
from pcdet_lite.nn.heads.vote.head import VoteOutput
from pcdet_lite.nn.nms import NMS
from pcdet_lite.structures import Decoded

MIN_SIZE = 0.1


def decode_boxes(candidates: Tensor, codes: Tensor, heading: Heading, guide: Tensor | None = None) -> Tensor:
    """[P, 3] and [P, 6 + heading] -> [P, 7]."""
    centres, sizes = candidates.detach() + codes[:, :3], (2 * codes[:, 3:6]).clamp(min=MIN_SIZE)
    return torch.cat([centres, sizes, heading.decode(codes[:, 6:], guide)[:, None]], dim=1)


def decode(output: VoteOutput, heading: Heading, suppression: NMS, score_threshold: float) -> list[Decoded]:
    boxes = decode_boxes(output.candidates.flatten(0, 1), output.box_codes.flatten(0, 1), heading)
    scores, labels = output.class_logits.sigmoid().max(dim=-1)
    clouds = map(Decoded, boxes.unflatten(0, scores.shape), scores, labels)
    return [suppression(found, found.labels, score_threshold) for found in clouds]
