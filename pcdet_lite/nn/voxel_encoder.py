"""From points to one feature vector for each voxel or pillar."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from pcdet_lite import ops
from pcdet_lite.nn.layers.mlp import SafeBatchNorm1d
from pcdet_lite.nn.layers.sparse.tensor import VoxelFeatures
from pcdet_lite.nn.voxel_grid import VoxelGrid
from pcdet_lite.ops.backend.arguments import constant
from pcdet_lite.ops.backend.precision import exact_products
from pcdet_lite.structures import Batch, UserError
from pcdet_lite.structures.integers import ceil_div

OFFSET_GAIN = 12**0.5  # an offset that is uniform within its voxel then has a spread of 1


class VoxelEncoder(nn.Module):
    """Encodes a voxel as the mean of its points or, as PointPillars does, as the maximum of a small network over them.

    By default no voxel and no point is dropped, so nothing depends on the order of the points. The arguments from
    `max_points` on give what other toolboxes compute.

    Args:
        in_channels: The columns of a point: xyz and its features.
        grid: The voxels.
        widths: Of the network's layers, which also see a point's offsets from its voxel's mean and centre. With none,
            a voxel is the mean of its points.
        relative: Leave out x and y, and scale the offsets to a spread of 1.
        max_points: Keep only the first so many points of a voxel.
        zero_padding: Fill each voxel up to `max_points` with rows of zeros, which pass through the network too.
        any_height: A pillar also takes the points above and below the range.
        with_distance: The network also sees each point's distance from the origin.
        tanh_features: The indices of the features that pass through tanh first.
    """

    def __init__(
        self,
        in_channels: int,
        grid: VoxelGrid,
        widths: Sequence[PositiveInt] = (),
        relative: bool = False,
        max_points: PositiveInt | None = None,
        zero_padding: bool = False,
        any_height: bool = False,
        with_distance: bool = False,
        tanh_features: Sequence[NonNegativeInt] = (),
    ) -> None:
        super().__init__()
        if zero_padding and not (widths and max_points):
            raise UserError("The voxel encoder's zero_padding needs its widths and max_points.")
        self.grid, self.relative, self.with_offsets = grid, relative, relative or bool(widths)
        self.max_points, self.zero_padding, self.any_height = max_points, zero_padding, any_height
        self.with_distance, self.tanh_features = with_distance, tanh_features
        channels = in_channels - 2 * relative + 6 * self.with_offsets + with_distance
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
        points, voxels = self._voxelize(batch, bounds)
        rows = self.rows(points, self._offsets(points[:, :3], voxels, bounds[:3]) if self.with_offsets else None)
        if self.zero_padding:
            rows, voxels = self._padded(rows, voxels)
        for number, layer in enumerate(self.layers):
            if number:
                rows = torch.cat([rows, _at_points(voxels.max(rows), voxels)], dim=1)
            with exact_products(rows.is_cuda and not number):
                rows = layer(rows)
        features = voxels.max(rows) if self.layers else voxels.mean(rows)
        return VoxelFeatures(features, voxels.coords, voxels.grid, len(batch))

    def squashed(self, points: Tensor) -> Tensor:
        """Return `[..., 3 + F]` points with `tanh_features` applied."""
        if not self.tanh_features:
            return points
        columns = enumerate(points.unbind(-1), start=-3)
        return torch.stack([column.tanh() if i in self.tanh_features else column for i, column in columns], dim=-1)

    def rows(self, points: Tensor, offsets: Tensor | None) -> Tensor:
        """Return the network's input, from `[..., 3 + F]` points and their `[..., 6]` offsets within their voxels."""
        parts = [points] if offsets is None else [points, offsets]
        if self.relative:
            parts = [points[..., 2:], parts[1] * (OFFSET_GAIN / constant(self.grid.size, points)).repeat(2)]
        if self.with_distance:
            parts.append(points[..., :3].norm(dim=-1, keepdim=True))
        return torch.cat(parts, dim=-1) if len(parts) > 1 else points

    @torch.no_grad()
    def rescale_heights(self, factor: float) -> None:
        """Adapt weights that were trained on voxels `factor` times less tall, so that a point gives the same output."""
        if self.relative and self.layers:
            weight = self.layers.get_parameter("0.0.weight")
            weight[:, [-4 - self.with_distance, -1 - self.with_distance]] *= factor  # the two offsets along z

    def _voxelize(self, batch: Batch, bounds: Sequence[float]) -> tuple[Tensor, ops.Voxels]:
        """The points that count, and their voxels."""
        points, placed = self.squashed(batch.points), batch.points
        if self.any_height:
            placed = F.pad(points[:, :2], (0, 1), value=(bounds[2] + bounds[5]) / 2)
        voxels = ops.voxelize(placed, self.grid.size, bounds, offsets=batch.offsets, max_points=self.max_points)
        if self.max_points is None or not (self.training and self.layers):
            return points, voxels
        kept = (voxels.point_voxel >= 0).nonzero()[:, 0]  # or the dropped points would enter the norms' statistics
        return points[kept], replace(voxels, point_voxel=voxels.point_voxel[kept])

    def _offsets(self, xyz: Tensor, voxels: ops.Voxels, corner: Sequence[float]) -> Tensor:
        """[N, 6] each point's offset from its voxel's mean, and that from its voxel's centre."""
        low, size = constant([corner, self.grid.size], xyz)
        centres = low + (voxels.coords[:, 1:].flip(1) + 0.5) * size
        return xyz.repeat(1, 2) - _at_points(torch.cat([voxels.mean(xyz), centres], dim=1), voxels)

    def _padded(self, rows: Tensor, voxels: ops.Voxels) -> tuple[Tensor, ops.Voxels]:
        """One row of zeros has the same maximum as many. Only the norms' statistics, in training, need them all."""
        assert self.max_points is not None
        spare = self.max_points - voxels.counts
        if self.training:
            owners = torch.repeat_interleave(spare)
        else:
            owners, spare = (spare > 0).nonzero()[:, 0], spare.clamp(max=1)
        voxels = replace(voxels, point_voxel=torch.cat([voxels.point_voxel, owners]), counts=voxels.counts + spare)
        return torch.cat([rows, rows.new_zeros(owners.shape[0], rows.shape[1])]), voxels


def _at_points(values: Tensor, voxels: ops.Voxels) -> Tensor:
    """[V, C] -> [N, C]. A point that rounding has put just off the grid gets zeros."""
    return F.pad(values, (0, 0, 1, 0)).index_select(0, voxels.point_voxel + 1)
