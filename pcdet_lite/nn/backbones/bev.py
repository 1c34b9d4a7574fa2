"""Layers over bird's-eye-view maps `[B, C, H along y, W along x]`, which are kept channels-last."""

import itertools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from pcdet_lite.nn.layers.mlp import SafeBatchNorm1d
from pcdet_lite.ops.cpu_fast.dense_conv import dense_conv
from pcdet_lite.structures import UserError


class SafeBatchNorm2d(SafeBatchNorm1d):
    """Batch norm over maps that also takes a single cell."""

    def _check_input_dim(self, input: Tensor) -> None:
        nn.BatchNorm2d._check_input_dim(self, input)  # type: ignore[arg-type]


class MapConv(nn.Conv2d):
    """A convolution with no bias that takes the fastest path on a CPU."""

    def __init__(self, in_channels: int, out_channels: int, kernel: int, stride: int) -> None:
        super().__init__(in_channels, out_channels, kernel, stride, padding=1 if kernel > stride else 0, bias=False)

    def forward(self, bev: Tensor) -> Tensor:
        return dense_conv(bev, self.weight, self.stride[0], int(self.padding[0]))


def conv_block(in_channels: int, out_channels: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    """Convolution, batch norm and ReLU."""
    return _with_norm(MapConv(in_channels, out_channels, kernel, stride))


def scatter_to_map(features: Tensor, coords: Tensor, clouds: int, grid: Sequence[int]) -> Tensor:
    """Scatter `[V, C]` features at distinct `[V, 4]` cloud, z, y, x into a map `[B, D·C, H, W]` of zeros."""
    depth, height, width = grid
    cloud, z, y, x = coords.long().unbind(1)
    cells = features.new_zeros(clouds * height * width * depth, features.shape[1])
    cells.index_copy_(0, ((cloud * height + y) * width + x) * depth + z, features)
    return cells.view(clouds, height, width, -1).permute(0, 3, 1, 2)


@dataclass(frozen=True)
class BevStage:
    """One stage of `BevBackbone`.

    Args:
        width: The channels of its convolutions.
        stride: Of its first convolution.
        convs: How many more follow that one.
        neck_width: The channels that it adds to the backbone's output.
    """

    width: PositiveInt
    stride: PositiveInt
    convs: NonNegativeInt
    neck_width: PositiveInt


class BevBackbone(nn.Module):
    """The 2D backbone of SECOND and PointPillars: stages of 3×3 convolutions, and a neck that joins their maps.

    It maps `[B, in_channels, H, W]` to `[B, sum of the neck widths, H / out_stride, W / out_stride]`.

    Args:
        in_channels: The input map's channels.
        stages: Each takes the map of the one before.
        out_stride: The output's cell, in input cells. The neck resamples every stage's map to it.
    """

    def __init__(self, in_channels: int, stages: Sequence[BevStage], out_stride: PositiveInt) -> None:
        super().__init__()
        strides = list(itertools.accumulate((stage.stride for stage in stages), operator.mul))
        if not stages or any(stride % out_stride and out_stride % stride for stride in strides):
            raise UserError(
                f"model.bev_stages reach the strides {strides}, and the neck cannot bring those to {out_stride}.\n"
                "Give at least one stage, and strides that divide the neck's or are multiples of it."
            )
        self.size_multiple = math.lcm(out_stride, *strides)
        self.out_channels = sum(stage.neck_width for stage in stages)
        self.stages, self.neck = nn.ModuleList(), nn.ModuleList()
        for stage, stride in zip(stages, strides, strict=True):
            more = (conv_block(stage.width, stage.width) for _ in range(stage.convs))
            self.stages.append(nn.Sequential(conv_block(in_channels, stage.width, 3, stage.stride), *more))
            self.neck.append(_resample(stage.width, stage.neck_width, stride, out_stride))
            in_channels = stage.width

    def forward(self, bev: Tensor) -> Tensor:
        maps = []
        for stage, resample in zip(self.stages, self.neck, strict=True):
            bev = stage(bev)
            maps.append(resample(bev))
        return torch.cat(maps, dim=1)


def _resample(in_channels: int, out_channels: int, stride: int, out_stride: int) -> nn.Sequential:
    if stride <= out_stride:
        return conv_block(in_channels, out_channels, out_stride // stride, out_stride // stride)
    return _with_norm(
        nn.ConvTranspose2d(in_channels, out_channels, stride // out_stride, stride // out_stride, bias=False)
    )


def _with_norm(conv: nn.Conv2d | nn.ConvTranspose2d) -> nn.Sequential:
    return nn.Sequential(conv, SafeBatchNorm2d(conv.out_channels, eps=1e-3, momentum=0.01), nn.ReLU(inplace=True))
