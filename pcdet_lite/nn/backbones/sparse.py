"""The sparse residual backbone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from pcdet_lite.nn.layers.mlp import SafeBatchNorm1d
from pcdet_lite.nn.layers.sparse.spconv_backend import on_best_backend
from pcdet_lite.nn.layers.sparse.tensor import Sparse, VoxelFeatures
from pcdet_lite.ops.sparse_table import ConvGeometry

Sides = tuple[PositiveInt, PositiveInt, PositiveInt]  # along x, y, z


@dataclass(frozen=True)
class SparseStage:
    """One convolution, which is submanifold if it has no stride, and then residual blocks."""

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
    """From voxels `depth` cells high to a bird's-eye map, with z folded into the channels. It may have no stage."""

    def __init__(self, in_channels: int, depth: int, stages: Sequence[SparseStage]) -> None:
        super().__init__()
        self.stages = nn.Sequential()
        for stage in stages:
            blocks = (Residual(stage.width) for _ in range(stage.blocks))
            self.stages.append(
                nn.Sequential(SparseConv(in_channels, stage.width, stage.window()), SparseReLU(), *blocks)
            )
            in_channels, depth = stage.width, stage.window().out_grid((depth, 1, 1))[0]
        self.out_channels = in_channels * depth
        self.stride = tuple(math.prod(stage.stride[axis] for stage in stages) for axis in (0, 1))  # along x and y

    def forward(self, voxels: VoxelFeatures) -> Tensor:
        return (self.stages(on_best_backend(voxels)).voxels() if self.stages else voxels).to_map()
