"""Between the head's numbers and boxes."""

import torch
from torch import Tensor

from pcdet_lite.nn.heading import Heading

MIN_SIZE = 0.1


def decode_boxes(candidates: Tensor, codes: Tensor, heading: Heading, guide: Tensor | None = None) -> Tensor:
    """[P, 3] and [P, 6 + heading] -> [P, 7]."""
    centres, sizes = candidates.detach() + codes[:, :3], (2 * codes[:, 3:6]).clamp(min=MIN_SIZE)
    return torch.cat([centres, sizes, heading.decode(codes[:, 6:], guide)[:, None]], dim=1)
