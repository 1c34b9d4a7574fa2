"""The blocks that KPConv networks stack."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pcdet_lite.nn.layers.kpconv.conv import Deformation, KPConv
from pcdet_lite.nn.layers.kpconv.pyramid import Neighborhoods
from pcdet_lite.nn.layers.mlp import SafeBatchNorm1d
from pcdet_lite.ops.neighbor_max import neighbor_max

SLOPE, NORM_MOMENTUM = 0.1, 0.02


def activation() -> nn.Module:
    return nn.LeakyReLU(SLOPE, inplace=True)


def norm(width: int) -> nn.Module:
    return SafeBatchNorm1d(width, momentum=NORM_MOMENTUM)


def unary(in_channels: int, out_channels: int, activated: bool = True) -> nn.Module:
    return nn.Sequential(
        nn.Linear(in_channels, out_channels, bias=False), norm(out_channels), *[activation()] * activated
    )


class KPConvBlock(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, cell: float, deformable: bool = False) -> None:
        super().__init__()
        self.conv, self.norm, self.activation = (
            KPConv(in_channels, out_channels, cell, deformable),
            norm(out_channels),
            activation(),
        )

    def forward(self, features: Tensor, neighbors: Neighborhoods, deformations: list[Deformation]) -> Tensor:
        return self.activation(self.norm(self.conv(features, neighbors, deformations)))


class Bottleneck(nn.Module):
    """A residual block whose convolution is `inner` wide. A strided one has the next level's points as its centres."""

    def __init__(
        self,
        in_channels: int,
        inner: int,
        out_channels: int,
        cell: float,
        deformable: bool,
        strided: bool,
        zero_padded: bool = False,
    ) -> None:
        super().__init__()
        self.strided, self.zero_padded = strided, zero_padded
        self.reduce = nn.Identity() if in_channels == inner else unary(in_channels, inner)
        self.conv = KPConvBlock(inner, inner, cell, deformable)
        self.expand = unary(inner, out_channels, activated=False)
        self.shortcut = (
            nn.Identity() if in_channels == out_channels else unary(in_channels, out_channels, activated=False)
        )

    def forward(self, features: Tensor, neighbors: Neighborhoods, deformations: list[Deformation]) -> Tensor:
        pooled = neighbor_max(features, neighbors.table) if self.strided else features
        if self.strided and self.zero_padded:
            pooled = pooled.where(neighbors.table[:, -1:] >= 0, pooled.relu())
        shortcut = self.shortcut(pooled)
        residual = self.expand(self.conv(self.reduce(features), neighbors, deformations))
        return F.leaky_relu_(residual.add_(shortcut), SLOPE)


class Chain(nn.ModuleList):
    """Blocks in a row, on the same points."""

    def forward(self, features: Tensor, neighbors: Neighborhoods, deformations: list[Deformation]) -> Tensor:
        for block in self:
            features = block(features, neighbors, deformations)
        return features


class Upsample(nn.Module):
    """Copy each point's nearest coarse features, join them to its own, and mix both with a unary layer."""

    def __init__(self, coarse: int, fine: int) -> None:
        super().__init__()
        self.linear, self.norm, self.activation = nn.Linear(coarse + fine, fine, bias=False), norm(fine), activation()

    def forward(self, coarse: Tensor, fine: Tensor, nearest: Tensor) -> Tensor:
        # The layer is linear, so the coarse features go through their part of it before they are copied.
        of_coarse, of_fine = self.linear.weight.split([coarse.shape[1], fine.shape[1]], dim=1)
        copied = F.linear(coarse, of_coarse).index_select(0, nearest)
        return self.activation(self.norm(torch.addmm(copied, fine, of_fine.T)))
