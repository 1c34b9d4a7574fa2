"""The candidate layer and the anchor-free head."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from pcdet_lite.nn.layers.mlp import mlp
from pcdet_lite.nn.layers.set_abstraction import PointSet, SAScale, SetAbstraction


@dataclass(frozen=True)
class Foreground:
    xyz: Tensor  # [B, N, 3]
    logits: Tensor  # [B, N]


@dataclass(frozen=True)
class VoteOutput:
    """For each of B clouds and S seeds, in float32."""

    foreground: list[Foreground]
    seeds: Tensor  # [B, S, 3]
    shifts: Tensor  # [B, S, 3], before clamping
    candidates: Tensor  # [B, S, 3]
    class_logits: Tensor  # [B, S, classes]
    box_codes: Tensor  # [B, S, 6 + heading]: the centre's offset, half sizes, the heading's code


class CandidateLayer(nn.Module):
    """Shift each seed towards its object's centre, and describe what lies around it there."""

    max_shift: Tensor

    def __init__(
        self, seed_channels: int, point_channels: int, width: int, max_shift: Sequence[float], scales: Sequence[SAScale]
    ) -> None:
        super().__init__()
        self.shift = nn.Sequential(*mlp([seed_channels, width], eps=1e-3), nn.Linear(width, 3))
        self.register_buffer("max_shift", torch.tensor(max_shift), persistent=False)
        self.abstraction = SetAbstraction(point_channels, scales, shells=False)
        self.out_channels = self.abstraction.out_channels

    def forward(self, seeds: PointSet, points: PointSet) -> tuple[PointSet, Tensor]:
        shifts = self.shift(seeds.features.flatten(0, 1)).float().view_as(seeds.xyz)
        # A diverged run must reach the loss, which names it.
        candidates = seeds.xyz + shifts.nan_to_num().clamp(-self.max_shift, self.max_shift)
        return self.abstraction(points, candidates), shifts


class VoteHead(nn.Module):
    def __init__(self, in_channels: int, widths: Sequence[int], classes: int, heading_channels: int) -> None:
        super().__init__()
        width = widths[-1]
        self.shared = mlp([in_channels, *widths], eps=1e-3)
        self.classes = nn.Sequential(*mlp([width, width], eps=1e-3), nn.Linear(width, classes))
        self.boxes = nn.Sequential(*mlp([width, width], eps=1e-3), nn.Linear(width, 6 + heading_channels))

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        shared, clouds = self.shared(features.flatten(0, 1)), features.shape[:2]
        return self.classes(shared).float().unflatten(0, clouds), self.boxes(shared).float().unflatten(0, clouds)
