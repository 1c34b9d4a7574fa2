"""Between the head's numbers and boxes."""

import math
from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional as F

MIN_SIZE = 0.1


class Heading(Protocol):
    channels: int

    def decode(self, codes: Tensor, guide: Tensor | None = None) -> Tensor:
        """[P, channels] -> [P] yaw. With the true yaw as `guide`, it takes the discrete choice from that."""
        ...

    def losses(self, codes: Tensor, yaw: Tensor, beta: float) -> tuple[Tensor, Tensor]:
        """The summed losses of the discrete choice, and of the angle."""
        ...


class BinnedHeading:
    """The paper's: which of 12 bins, and the residual within each."""

    BINS = 12
    WIDTH = 2 * math.pi / BINS
    channels = 2 * BINS

    def encode(self, yaw: Tensor) -> tuple[Tensor, Tensor]:
        shifted = (yaw / self.WIDTH + 0.5) % self.BINS
        bins = shifted.long().clamp(max=self.BINS - 1)  # a tiny negative angle rounds up to a full turn
        return bins, shifted - bins - 0.5

    def decode(self, codes: Tensor, guide: Tensor | None = None) -> Tensor:
        logits, residuals = codes.chunk(2, dim=1)
        bins = logits.argmax(dim=1) if guide is None else self.encode(guide)[0]
        yaw = (bins + residuals.gather(1, bins[:, None])[:, 0]) * self.WIDTH
        return torch.where(yaw > math.pi, yaw - 2 * math.pi, yaw)

    def losses(self, codes: Tensor, yaw: Tensor, beta: float) -> tuple[Tensor, Tensor]:
        logits, residuals = codes.chunk(2, dim=1)
        bins, residual = self.encode(yaw)
        return (
            F.cross_entropy(logits, bins, reduction="sum"),
            F.smooth_l1_loss(residuals.gather(1, bins[:, None])[:, 0], residual, reduction="sum", beta=beta),
        )


class AxisHeading:
    """The long axis as the cosine and sine of twice the yaw, and a vector that only tells front from back.

    A car looks much the same from both ends. Here that doubt cannot blur the axis, which alone decides the IoU.
    """

    channels = 4

    def decode(self, codes: Tensor, guide: Tensor | None = None) -> Tensor:
        axis = torch.atan2(codes[:, 1], codes[:, 0]) / 2
        front = codes[:, 2:] if guide is None else _unit(guide)
        backwards = (_unit(axis) * front).sum(dim=1) < 0
        return torch.where(backwards, axis - math.pi * torch.where(axis > 0, 1, -1), axis)

    def losses(self, codes: Tensor, yaw: Tensor, beta: float) -> tuple[Tensor, Tensor]:
        agreement = (codes[:, 2:] * _unit(yaw)).sum(dim=1)
        return F.softplus(-agreement).sum(), F.smooth_l1_loss(codes[:, :2], _unit(2 * yaw), reduction="sum", beta=beta)


def decode_boxes(candidates: Tensor, codes: Tensor, heading: Heading, guide: Tensor | None = None) -> Tensor:
    """[P, 3] and [P, 6 + heading] -> [P, 7]."""
    centres, sizes = candidates.detach() + codes[:, :3], (2 * codes[:, 3:6]).clamp(min=MIN_SIZE)
    return torch.cat([centres, sizes, heading.decode(codes[:, 6:], guide)[:, None]], dim=1)


def _unit(angle: Tensor) -> Tensor:
    return torch.stack([angle.cos(), angle.sin()], dim=1)
