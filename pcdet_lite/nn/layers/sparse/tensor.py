"""Features at the occupied cells of a grid."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Protocol, Self

import torch
from torch import Tensor

from pcdet_lite.nn.backbones.bev import scatter_to_map
from pcdet_lite.ops.sparse_conv import sparse_conv
from pcdet_lite.ops.sparse_table import ConvGeometry, NeighborTable, Triple, neighbor_table


@dataclass(frozen=True)
class VoxelFeatures:
    features: Tensor  # [V, C]
    coords: Tensor  # [V, 4] cloud, z, y, x, in any order
    grid: Triple
    clouds: int

    def to_map(self) -> Tensor:
        """[B, depth·C, rows, columns]."""
        return scatter_to_map(self.features, self.coords, self.clouds, self.grid)


class Sparse(Protocol):
    """What the layers need of a backend. They own the weights, so a checkpoint is the same on each."""

    @property
    def features(self) -> Tensor: ...

    def with_features(self, features: Tensor) -> Self: ...

    def convolve(self, weight: Tensor, window: ConvGeometry) -> Self: ...

    def voxels(self) -> VoxelFeatures: ...


@dataclass(frozen=True)
class SparseTensor:
    """Our own backend. All tensors on the same cells share `tables`, so each is built once."""

    features: Tensor  # [V, C]
    keys: Tensor  # [V] rising
    grid: Triple
    clouds: int
    tables: dict[ConvGeometry, NeighborTable] = field(default_factory=dict)

    @classmethod
    def of(cls, voxels: VoxelFeatures) -> SparseTensor:
        (depth, rows, columns), (cloud, z, y, x) = voxels.grid, voxels.coords.long().unbind(1)
        keys, order = (((cloud * depth + z) * rows + y) * columns + x).sort()
        return cls(voxels.features.index_select(0, order), keys, voxels.grid, voxels.clouds)

    def with_features(self, features: Tensor) -> SparseTensor:
        return replace(self, features=features)

    def convolve(self, weight: Tensor, window: ConvGeometry) -> SparseTensor:
        if window not in self.tables:
            self.tables[window] = neighbor_table(self.keys, self.grid, window)
        features = sparse_conv(self.features, weight, self.tables[window])
        if window.submanifold:
            return self.with_features(features)
        return SparseTensor(features, self.tables[window].keys, window.out_grid(self.grid), self.clouds)

    def voxels(self) -> VoxelFeatures:
        depth, rows, columns = self.grid
        line, plane = self.keys // columns, self.keys // (rows * columns)
        coords = torch.stack([plane // depth, plane % depth, line % rows, self.keys % columns], dim=1)
        return VoxelFeatures(self.features, coords, self.grid, self.clouds)
