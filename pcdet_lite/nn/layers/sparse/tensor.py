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
    """Features at the V occupied voxels of a batch.

    Args:
        features: `[V, C]`.
        coords: `[V, 4]` integers: each voxel's cloud, z, y and x, in any order of voxels.
        grid: The cells along z, y and x: D, H and W.
        clouds: B, the clouds in the batch.
    """

    features: Tensor
    coords: Tensor
    grid: Triple
    clouds: int

    def to_map(self) -> Tensor:
        """Return the dense map `[B, D·C, H, W]`, with feature c of layer z in channel `z·C + c`."""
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
        (depth, height, width), (cloud, z, y, x) = voxels.grid, voxels.coords.long().unbind(1)
        keys, order = (((cloud * depth + z) * height + y) * width + x).sort()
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
        depth, height, width = self.grid
        line, plane = self.keys // width, self.keys // (height * width)
        coords = torch.stack([plane // depth, plane % depth, line % height, self.keys % width], dim=1)
        return VoxelFeatures(self.features, coords, self.grid, self.clouds)
