"""PointNet++ set abstraction, run on real neighbours only."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pcdet_lite import ops
from pcdet_lite.nn.layers.mlp import mlp, pooled
from pcdet_lite.ops.backend.arguments import running_count


@dataclass(frozen=True)
class PointSet:
    """B clouds of N points each. Slicing it takes the same points of every cloud.

    Args:
        xyz: `[B, N, 3]` float32, in the model's frame.
        features: `[B, N, C]`.
    """

    xyz: Tensor
    features: Tensor

    def __getitem__(self, points: slice) -> "PointSet":
        return PointSet(self.xyz[:, points], self.features[:, points])


@dataclass(frozen=True)
class SAScale:
    """One scale of a set abstraction layer: a ball around each centre, and the MLP that describes the points in it.

    Args:
        radius: Of the ball, in the model's frame.
        neighbors: The most points that it takes.
        widths: Of the MLP's layers. The maximum over the ball is taken after the last.
    """

    radius: float
    neighbors: int
    widths: tuple[int, ...]


def even_offsets(xyz: Tensor) -> Tensor:
    """Return the offsets `[B + 1]` of `[B, N, 3]` points once they are packed."""
    return torch.arange(len(xyz) + 1, device=xyz.device) * xyz.shape[1]


class GroupPool(nn.Module):
    """One scale: an MLP on each neighbour's relative position and features, then the maximum over the group.

    The usual form pads every group to full size by repeating a neighbour. Repeats cannot change a maximum, so this
    one leaves them out. Only the batch statistics of training differ, since no neighbour counts twice in them.
    """

    def __init__(self, in_channels: int, scale: SAScale, min_radius: float) -> None:
        super().__init__()
        self.scale, self.min_radius = scale, min_radius
        self.layers = mlp([3 + in_channels, *scale.widths], eps=1e-3)

    def forward(self, points: PointSet, centres: Tensor) -> Tensor:
        """[B, M, 3] centres -> [B·M, C]."""
        xyz, features, flat_centres = points.xyz.flatten(0, 1), points.features.flatten(0, 1), centres.flatten(0, 1)
        groups = ops.ball_query(
            xyz,
            flat_centres,
            self.scale.radius,
            self.scale.neighbors,
            offsets=even_offsets(points.xyz),
            center_offsets=even_offsets(centres),
            min_radius=self.min_radius,
        )
        real = groups >= 0
        centre, slot = real.nonzero(as_tuple=True)  # [E], sorted by centre
        neighbour = groups[centre, slot]
        relative = xyz.index_select(0, neighbour) - flat_centres.index_select(0, centre)

        first, *rest = self.layers
        assert isinstance(first, nn.Linear)
        if features.shape[1] < self.scale.widths[0] // 2:
            edges = first(torch.cat([relative, features.index_select(0, neighbour)], dim=1))
        else:
            # The first layer is linear, so wide features go through it once per point, not once per neighbour.
            projected = F.linear(features, first.weight[:, 3:], first.bias)
            edges = torch.addmm(projected.index_select(0, neighbour), relative, first.weight[:, :3].T)
        return pooled(rest, edges, running_count(real.sum(dim=1)))


class SetAbstraction(nn.Module):
    """Describes each centre's neighbourhood at several scales. With `shells`, each starts at the radius before it."""

    def __init__(
        self, in_channels: int, scales: Sequence[SAScale], shells: bool, fused_width: int | None = None
    ) -> None:
        super().__init__()
        inner_radii = [0.0, *(scale.radius if shells else 0.0 for scale in scales[:-1])]
        self.scales = nn.ModuleList(
            GroupPool(in_channels, scale, inner) for scale, inner in zip(scales, inner_radii, strict=True)
        )
        pooled_width = sum(scale.widths[-1] for scale in scales)
        self.fuse = mlp([pooled_width, fused_width]) if fused_width else nn.Identity()
        self.out_channels = fused_width or pooled_width

    def forward(self, points: PointSet, centres: Tensor) -> PointSet:
        features = torch.cat([scale(points, centres) for scale in self.scales], dim=1)
        return PointSet(centres, self.fuse(features).unflatten(0, centres.shape[:2]))
