"""A batch at several resolutions, each with cells twice as wide as the last, and the neighbours within and between."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from pcdet_lite import ops


@dataclass(frozen=True)
class Neighborhoods:
    xyz: Tensor  # [N, 3]
    centres: Tensor  # [M, 3]
    table: Tensor  # [M, H] the points around each centre, nearest first, padded with -1


@dataclass(frozen=True)
class Level:
    """Clouds with one point in each occupied cell, and how far their convolutions look."""

    xyz: Tensor  # [N, 3] float32
    offsets: Tensor  # [B + 1]
    cell: float
    radius: float
    limit: int  # of the neighbours of one centre

    def neighbors_of(self, centres: Level) -> Neighborhoods:
        return Neighborhoods(self.xyz, centres.xyz, self._query(centres, self.radius, self.limit))

    def nearest(self, finer: Level) -> Tensor:
        """[M] our nearest point to each of the level below. That of its own cell is within the cell's diagonal."""
        return self._query(finer, 1.01 * math.sqrt(3) * self.cell, 1)[:, 0]

    def _query(self, centres: Level, radius: float, limit: int) -> Tensor:
        return ops.ball_query(
            self.xyz, centres.xyz, radius, limit, offsets=self.offsets, center_offsets=centres.offsets, nearest=True
        )


def build_pyramid(
    xyz: Tensor, offsets: Tensor, extent: Sequence[float], cell: float, radii: Sequence[float], limits: Sequence[int]
) -> list[Level]:
    """`xyz`, which lies in `extent` and is already thinned to `cell`, is the first level. `radii` are in cells."""
    # Every grid has a corner at the origin, so a cloud gets the same cells whatever else is in its batch.
    step = cell * 2 ** len(radii)
    bounds = [step * (math.floor(bound / step) + side) for bound, side in zip(extent, [-1] * 3 + [2] * 3, strict=True)]
    xyz, levels = xyz.contiguous(), list[Level]()
    for radius, limit in zip(radii, limits, strict=True):
        if levels:
            cell *= 2
            voxels = ops.voxelize(xyz, cell, bounds, offsets=offsets)
            clouds = torch.arange(len(offsets), device=offsets.device)
            xyz, offsets = voxels.mean(xyz), torch.searchsorted(voxels.coords[:, 0].contiguous(), clouds)
        levels.append(Level(xyz, offsets, cell, radius * cell, limit))
    return levels
