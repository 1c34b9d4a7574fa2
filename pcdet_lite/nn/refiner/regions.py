"""The points around each box, in the box's own frame."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from pcdet_lite import ops
from pcdet_lite.ops.reference import gather_rows, in_box_frame, to_box_frame

POINTS = 64  # of one region
MARGIN = 0.5  # around a box, so that its region shows the ground and where the object ends
SCATTER = 2654435769  # 2³² over the golden ratio. Its multiples spread evenly.


@dataclass(frozen=True)
class Regions:
    """R boxes, each at the origin and heading along +x, with a sample of the points around it."""

    sizes: Tensor  # [R, 3] l w h
    points: Tensor  # [R, POINTS, 3 + F]; few points repeat, and none are zeros
    counts: Tensor  # [R] of the distinct points

    @classmethod
    def around(cls, boxes: Tensor, box_offsets: Tensor, points: Tensor, offsets: Tensor) -> "Regions":
        """Cut them from packed clouds. A region takes the first points that it holds, so give them `scattered`."""
        grown = torch.cat([boxes[:, :3], boxes[:, 3:6] + 2 * MARGIN, boxes[:, 6:]], dim=1)
        members = ops.box_query(points[:, :3], grown, POINTS, offsets=offsets, box_offsets=box_offsets)
        counts = (members >= 0).sum(dim=1)
        repeated = members.gather(1, torch.arange(POINTS, device=boxes.device) % counts[:, None].clamp(min=1))
        rows = gather_rows(points, repeated)
        local = to_box_frame(rows[..., :3], boxes[:, None]) * (counts > 0)[:, None, None]
        return cls(boxes[:, 3:6], torch.cat([local, rows[..., 3:]], dim=-1), counts)


def scattered(points: Tensor, offsets: Tensor) -> Tensor:
    """Each cloud's points in an order whose start is an even sample of any part of the scan. It is always the same."""
    rows = torch.arange(points.shape[0], device=points.device)
    cloud = torch.searchsorted(offsets, rows, right=True) - 1
    keys = cloud * 2**32 + (rows - offsets.gather(0, cloud)) * SCATTER % 2**32
    return points.index_select(0, keys.argsort())


def corrected(boxes: Tensor, corrections: Tensor) -> Tensor:
    """`[R, 7]` boxes after `[R, 7]` corrections: a shift in the box's frame, log factors of its sides, and a turn."""
    shift = torch.stack([*in_box_frame(corrections[:, 0], corrections[:, 1], -boxes[:, 6]), corrections[:, 2]], dim=1)
    yaw = torch.pi - (torch.pi - boxes[:, 6:] - corrections[:, 6:]) % (2 * torch.pi)
    return torch.cat([boxes[:, :3] + shift, boxes[:, 3:6] * corrections[:, 3:6].exp(), yaw], dim=1)


def at_origin(sizes: Tensor) -> Tensor:
    """`[R, 3]` sides as `[R, 7]` boxes in their own frames."""
    return F.pad(sizes, (3, 1))
