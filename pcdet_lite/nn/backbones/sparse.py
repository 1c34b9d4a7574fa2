"""The sparse residual backbone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import nn

from pcdet_lite.nn.layers.mlp import SafeBatchNorm1d
from pcdet_lite.nn.layers.sparse.spconv_backend import on_best_backend
from pcdet_lite.nn.layers.sparse.tensor import Sparse, VoxelFeatures
from pcdet_lite.nn.voxel_grid import VoxelGrid
from pcdet_lite.ops.sparse_table import ConvGeometry

Sides = tuple[PositiveInt, PositiveInt, PositiveInt]  # along x, y, z


@dataclass(frozen=True)
class SparseStage:
    """One stage of `SparseBackbone`: a convolution, which is submanifold if it has no stride, and then blocks.

    Args:
        width: The channels of its convolutions.
        blocks: How many residual blocks follow the first convolution.
        kernel: The first convolution's size along x, y and z, in voxels.
        stride: Its stride along x, y and z.
        pad_z: Whether it pads along z, as it always does along x and y.
    """

    width: PositiveInt
    blocks: NonNegativeInt = 0
    kernel: Sides = (3, 3, 3)
    stride: Sides = (1, 1, 1)
    pad_z: bool = True

    def __post_init__(self) -> None:
        if any(size % 2 == 0 and stride == 1 for size, stride in zip(self.kernel, self.stride, strict=True)):
            raise ValueError("a kernel must be odd where it has no stride")
        self.window()

    def window(self) -> ConvGeometry:
        x, y, z = ((size - 1) // 2 for size in self.kernel)
        return ConvGeometry(self.kernel[::-1], self.stride[::-1], (z * self.pad_z, y, x))


class SparseConv(nn.Module):
    """Convolution and batch norm, and no activation. The weight has spconv's layout."""

    def __init__(self, in_channels: int, out_channels: int, window: ConvGeometry) -> None:
        super().__init__()
        self.window = window
        self.weight = nn.Parameter(torch.empty(out_channels, *window.kernel, in_channels))
        nn.init.kaiming_uniform_(self.weight, a=math.sqrt(5))  # as for a dense convolution
        self.norm = SafeBatchNorm1d(out_channels, eps=1e-3, momentum=0.01)

    def forward(self, sparse: Sparse) -> Sparse:
        sparse = sparse.convolve(self.weight, self.window)
        return sparse.with_features(self.norm(sparse.features))


class SparseReLU(nn.Module):
    def forward(self, sparse: Sparse) -> Sparse:
        return sparse.with_features(sparse.features.relu_())


class Residual(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__(
            SparseConv(width, width, ConvGeometry()), SparseReLU(), SparseConv(width, width, ConvGeometry())
        )

    def forward(self, sparse: Sparse) -> Sparse:
        return sparse.with_features(super().forward(sparse).features.add_(sparse.features).relu_())


class SparseBackbone(nn.Module):
    """SECOND's 3D backbone (Yan et al., 2018): stages of sparse convolutions, with residual blocks.

    Args:
        in_channels: The width of the input voxels' features.
        grid: The input voxels. Its depth decides `out_depth`.
        stages: Each takes the voxels of the one before.
        spconv_depth: The layers along z of the same network in spconv, which drops the top voxels that no window
            reaches. With None, a stage gains a layer for them.
    """

    def __init__(
        self, in_channels: int, grid: VoxelGrid, stages: Sequence[SparseStage], spconv_depth: PositiveInt | None = None
    ) -> None:
        super().__init__()
        self.stages, self.depths = nn.Sequential(), [spconv_depth or grid.depth]
        for stage in stages:
            window, blocks = stage.window(), (Residual(stage.width) for _ in range(stage.blocks))
            self.stages.append(nn.Sequential(SparseConv(in_channels, stage.width, window), SparseReLU(), *blocks))
            in_channels, depth = stage.width, self.depths[-1]
            reached = (depth + 2 * window.padding[0] - window.kernel[0]) // window.stride[0] + 1
            self.depths.append(reached if spconv_depth else window.out_grid((depth, 1, 1))[0])
        self.out_channels, self.out_depth, self.trims = in_channels, self.depths[-1], spconv_depth is not None
        self.stride = math.prod(stage.stride[0] for stage in stages), math.prod(stage.stride[1] for stage in stages)

    def forward(self, voxels: VoxelFeatures) -> VoxelFeatures:
        if not self.trims:
            return self.stages(on_best_backend(voxels)).voxels()
        sparse = _with_depth(voxels, self.depths[0])
        for stage, depth in zip(self.stages, self.depths[1:], strict=True):
            conv, *rest = stage.children()
            sparse = nn.Sequential(*rest)(_with_depth(conv(sparse).voxels(), depth))
        return sparse.voxels()


def _with_depth(voxels: VoxelFeatures, depth: int) -> Sparse:
    kept = (voxels.coords[:, 1] < depth).nonzero()[:, 0]
    grid = (depth, *voxels.grid[1:])
    return on_best_backend(VoxelFeatures(voxels.features[kept], voxels.coords[kept], grid, voxels.clouds))
