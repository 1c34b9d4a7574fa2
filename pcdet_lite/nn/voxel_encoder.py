"""From points to one feature vector for each voxel or pillar."""

from collections.abc import Sequence

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from pcdet_lite import ops
from pcdet_lite.nn.layers.mlp import SafeBatchNorm1d
from pcdet_lite.nn.layers.sparse.tensor import VoxelFeatures
from pcdet_lite.nn.voxel_grid import VoxelGrid
from pcdet_lite.ops.backend.arguments import constant
from pcdet_lite.structures import Batch
from pcdet_lite.structures.integers import ceil_div

OFFSET_GAIN = 12**0.5  # an offset that is uniform within its voxel then has a spread of 1


class VoxelEncoder(nn.Module):
    """Encodes a voxel as the mean of its points or, as PointPillars does, as the maximum of a small network over them.

    No voxel and no point is dropped, so nothing depends on the order of the points.

    Args:
        in_channels: The columns of a point: xyz and its features.
        grid: The voxels.
        widths: Of the network's layers, which also see a point's offsets from its voxel's mean and centre. With none,
            a voxel is the mean of its points.
        relative: Leave out x and y, and scale the offsets to a spread of 1.
    """

    def __init__(
        self, in_channels: int, grid: VoxelGrid, widths: Sequence[PositiveInt] = (), relative: bool = False
    ) -> None:
        super().__init__()
        self.grid, self.relative, self.with_offsets = grid, relative, relative or bool(widths)
        channels = in_channels - 2 * relative + 6 * self.with_offsets
        self.layers = nn.ModuleList()
        for remaining, width in zip(range(len(widths), 0, -1), widths, strict=True):
            # Each layer but the last fills its other half with its maximum over the voxel.
            own = width if remaining == 1 else ceil_div(width, 2)
            norm = SafeBatchNorm1d(own, eps=1e-3, momentum=0.01)
            self.layers.append(nn.Sequential(nn.Linear(channels, own, bias=False), norm, nn.ReLU(inplace=True)))
            channels = own if remaining == 1 else 2 * own
        self.out_channels = channels

    def forward(self, batch: Batch) -> VoxelFeatures:
        bounds = self.grid.bounds(batch.extent)
        voxels = ops.voxelize(batch.points, self.grid.size, bounds, offsets=batch.offsets)
        rows = self._with_offsets(batch, voxels, bounds[:3]) if self.with_offsets else batch.points
        for layer in self.layers[:-1]:
            rows = layer(rows)
            rows = torch.cat([rows, _at_points(voxels.max(rows), voxels)], dim=1)
        features = voxels.max(self.layers[-1](rows)) if self.layers else voxels.mean(rows)
        return VoxelFeatures(features, voxels.coords, voxels.grid, len(batch))

    def _with_offsets(self, batch: Batch, voxels: ops.Voxels, corner: Sequence[float]) -> Tensor:
        """Each point, its offset from its voxel's mean, and that from its voxel's centre."""
        low, size = constant([corner, self.grid.size], batch.points)
        centres = low + (voxels.coords[:, 1:].flip(1) + 0.5) * size
        offsets = batch.xyz.repeat(1, 2) - _at_points(torch.cat([voxels.mean(batch.xyz), centres], dim=1), voxels)
        if self.relative:
            return torch.cat([batch.points[:, 2:], offsets * (OFFSET_GAIN / size).repeat(2)], dim=1)
        return torch.cat([batch.points, offsets], dim=1)


def _at_points(values: Tensor, voxels: ops.Voxels) -> Tensor:
    """[V, C] -> [N, C]. A point that rounding has put just off the grid gets zeros."""
    return F.pad(values, (0, 0, 1, 0)).index_select(0, voxels.point_voxel + 1)
