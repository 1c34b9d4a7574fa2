"""An IoU of boxes that has a gradient, for losses and as a measure of a box's quality."""

from torch import Tensor

from pcdet_lite.ops.reference import to_box_frame

QUALITY_GAIN = 1.25  # a predicted IoU of 0.8 leaves a score as it is


def decoupled_iou(boxes: Tensor, targets: Tensor) -> Tensor:
    """Return `[P]` the 3D IoU of `[P, 7]` boxes with their targets, with the yaw decoupled (Sheng et al., 2022).

    Each box is turned to its target's yaw. The sine of that turn is a fourth axis, on which both have a side of 1.
    """
    gaps = to_box_frame(boxes[:, :3], targets).abs()
    sizes, target_sizes = boxes[:, 3:6], targets[:, 3:6]
    sides = ((sizes + target_sizes) / 2 - gaps).minimum(sizes.minimum(target_sizes)).clamp(min=0)
    shared = _volume(sides) * (1 - (boxes[:, 6] - targets[:, 6]).sin().abs())
    return shared / (_volume(sizes) + _volume(target_sizes) - shared).clamp(min=1e-12)


def _volume(sides: Tensor) -> Tensor:
    length, width, height = sides.unbind(dim=1)
    return length * width * height  # the gradient of `prod` waits for the GPU, to look for zeros
