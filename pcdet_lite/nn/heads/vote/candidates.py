"""3DSSD's candidate layer, and the records that pass from a point backbone through it to the head."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from pcdet_lite.nn.layers.mlp import mlp
from pcdet_lite.nn.layers.set_abstraction import PointSet, SAScale, SetAbstraction


@dataclass(frozen=True)
class Foreground:
    """A backbone's estimate of which points lie on objects. `VoteHead` trains it with its `foreground` term.

    Args:
        xyz: `[B, N, 3]` the points, in the model's frame.
        logits: `[B, N]` float32.
    """

    xyz: Tensor
    logits: Tensor


@dataclass(frozen=True)
class Seeds:
    """The output of a point backbone.

    Args:
        seeds: The S points of each cloud that become candidates.
        points: The points that the candidates group.
        foreground: The scores of each layer that samples by them.
    """

    seeds: PointSet
    points: PointSet
    foreground: Sequence[Foreground] = ()


@dataclass(frozen=True)
class Candidates:
    """The seeds, shifted towards their objects' centres: the input of a point detector's head.

    Args:
        xyz: `[B, S, 3]` the candidates, in the model's frame.
        features: `[B, S, C]` pooled from the points around each.
        seeds: `[B, S, 3]` where they came from.
        shifts: `[B, S, 3]` the predicted shifts, before they were limited to `max_shift`.
        foreground: As in `Seeds`.
    """

    xyz: Tensor
    features: Tensor
    seeds: Tensor
    shifts: Tensor
    foreground: Sequence[Foreground] = ()


@dataclass(frozen=True)
class VoteOutput:
    """The output of `VoteHead`, in float32.

    Args:
        candidates: Its input.
        class_logits: `[B, S, classes]`.
        box_codes: `[B, S, 6 + heading]` the centre's offset from the candidate, half of l, w and h, and the heading.
    """

    candidates: Candidates
    class_logits: Tensor
    box_codes: Tensor


class CandidateLayer(nn.Module):
    """Shifts each seed towards its object's centre, and pools the points around it there."""

    max_shift: Tensor

    def __init__(
        self, seed_channels: int, point_channels: int, width: int, max_shift: Sequence[float], scales: Sequence[SAScale]
    ) -> None:
        super().__init__()
        self.shift = nn.Sequential(*mlp([seed_channels, width], eps=1e-3), nn.Linear(width, 3))
        self.register_buffer("max_shift", torch.tensor(max_shift), persistent=False)
        self.abstraction = SetAbstraction(point_channels, scales, shells=False)
        self.out_channels = self.abstraction.out_channels

    def forward(self, sampled: Seeds) -> Candidates:
        seeds = sampled.seeds
        shifts = self.shift(seeds.features.flatten(0, 1)).float().view_as(seeds.xyz)
        # A diverged run must reach the loss, which names it.
        xyz = seeds.xyz + shifts.nan_to_num().clamp(-self.max_shift, self.max_shift)
        return Candidates(xyz, self.abstraction(sampled.points, xyz).features, seeds.xyz, shifts, sampled.foreground)
