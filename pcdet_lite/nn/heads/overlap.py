"""An IoU of boxes that has a gradient, for losses and as a measure of a box's quality."""

import torch
from torch import Tensor

QUALITY_GAIN = 1.25  # a predicted IoU of 0.8 leaves a score as it is


def decoupled_iou(boxes: Tensor, targets: Tensor) -> Tensor:
    """Return `[P]` the 3D IoU of `[P, 7]` boxes with their targets, with the yaw decoupled (Sheng et al., 2022).

    Each box is turned to its target's yaw. The sine of that turn is a fourth axis, on which both have a side of 1.
    """
    x, y, z = (boxes[:, :3] - targets[:, :3]).unbind(dim=1)
    cos, sin = targets[:, 6].cos(), targets[:, 6].sin()
    gaps = torch.stack([cos * x + sin * y, cos * y - sin * x, z], dim=1).abs()
    sizes, target_sizes = boxes[:, 3:6], targets[:, 3:6]
    sides = ((sizes + target_sizes) / 2 - gaps).minimum(sizes.minimum(target_sizes)).clamp(min=0)
    shared = _volume(sides) * (1 - (boxes[:, 6] - targets[:, 6]).sin().abs())
    return shared / (_volume(sizes) + _volume(target_sizes) - shared).clamp(min=1e-12)


def _volume(sides: Tensor) -> Tensor:
    length, width, height = sides.unbind(dim=1)
    return length * width * height  # the gradient of `prod` waits for the GPU, to look for zeros
