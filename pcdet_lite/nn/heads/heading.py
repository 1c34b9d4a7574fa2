"""Encodings of a box's yaw, each with its decoding and its losses."""

import math
from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional as F


class Heading(Protocol):
    """An encoding of the yaw in `channels` numbers."""

    channels: int

    def decode(self, codes: Tensor, guide: Tensor | None = None) -> Tensor:
        """Turn `[P, channels]` into `[P]` yaws. `guide` is the true yaw, which then decides the bin or the front."""
        ...

    def losses(self, codes: Tensor, yaw: Tensor, beta: float) -> tuple[Tensor, Tensor]:
        """Return the `[P]` classification loss of the bin or the front, and the `[P]` smooth L1 loss of the angle."""
        ...


class BinnedHeading:
    """3DSSD's encoding: a logit for each of 12 bins, and a residual within each."""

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
            F.cross_entropy(logits, bins, reduction="none"),
            F.smooth_l1_loss(residuals.gather(1, bins[:, None])[:, 0], residual, reduction="none", beta=beta),
        )


class VectorHeading:
    """CenterPoint's encoding: the cosine and sine of the yaw. Its classification loss is zero."""

    channels = 2

    def decode(self, codes: Tensor, guide: Tensor | None = None) -> Tensor:
        return torch.atan2(codes[:, 1], codes[:, 0])

    def losses(self, codes: Tensor, yaw: Tensor, beta: float) -> tuple[Tensor, Tensor]:
        return torch.zeros_like(yaw), _distance(codes, yaw, beta)


class AxisHeading:
    """The long axis as the cosine and sine of twice the yaw, and a vector that only tells front from back.

    A car looks much the same from both ends. Mistaking them does not move the axis, which alone decides the IoU.
    """

    channels = 4

    def decode(self, codes: Tensor, guide: Tensor | None = None) -> Tensor:
        axis = torch.atan2(codes[:, 1], codes[:, 0]) / 2
        front = codes[:, 2:] if guide is None else _unit(guide)
        backwards = (_unit(axis) * front).sum(dim=1) < 0
        return torch.where(backwards, axis - math.pi * torch.where(axis > 0, 1, -1), axis)

    def losses(self, codes: Tensor, yaw: Tensor, beta: float) -> tuple[Tensor, Tensor]:
        agreement = (codes[:, 2:] * _unit(yaw)).sum(dim=1)
        return F.softplus(-agreement), _distance(codes[:, :2], 2 * yaw, beta)


def _distance(vectors: Tensor, angle: Tensor, beta: float) -> Tensor:
    return F.smooth_l1_loss(vectors, _unit(angle), reduction="none", beta=beta).sum(dim=1)


def _unit(angle: Tensor) -> Tensor:
    return torch.stack([angle.cos(), angle.sin()], dim=1)
