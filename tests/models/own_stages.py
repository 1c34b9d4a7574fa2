"""Stages as a user would write them, with nothing but the exported names."""

from dataclasses import replace

import torch
from torch import nn
from torch.nn import functional as F

from pcdet_lite import ops
from pcdet_lite.nn import Candidates, PointSet, Seeds, VoxelFeatures
from pcdet_lite.structures import Choice, Decoded


class MaxEncoder(nn.Module):
    def __init__(self, in_channels, grid, width: int):
        super().__init__()
        self.grid, self.out_channels, self.linear = grid, width, nn.Linear(in_channels, width)

    @staticmethod
    def choose(data, stats):
        return {"width": Choice(5 + len(data.features), "five, and one for each feature")}

    def forward(self, batch):
        voxels = ops.voxelize(batch.points, self.grid.size, self.grid.bounds(batch.extent), offsets=batch.offsets)
        return VoxelFeatures(voxels.max(self.linear(batch.points)), voxels.coords, voxels.grid, len(batch))


class VoxelMixer(nn.Module):
    stride = (1, 1)

    def __init__(self, in_channels, grid):
        super().__init__()
        self.out_channels, self.out_depth, self.linear = 3, grid.depth, nn.Linear(in_channels, 3)

    def forward(self, voxels):
        return replace(voxels, features=self.linear(voxels.features))


class OneConv(nn.Conv2d):
    size_multiple = 2

    def __init__(self, in_channels, width: int = 6):
        super().__init__(in_channels, width, 2, 2)


class FirstPoints(nn.Linear):
    seed_channels = point_channels = 4

    def __init__(self, in_channels, num_points):
        super().__init__(in_channels, 4)

    def forward(self, points):
        points = PointSet(points.xyz, super().forward(points.features))
        return Seeds(points[:16], points)


class OneBoxHead(nn.Linear):
    """One box in each cloud, from the mean of whatever it is given."""

    def __init__(self, in_channels, data):
        super().__init__(in_channels, 7)

    def forward(self, given):
        rows = given.features if isinstance(given, Candidates | VoxelFeatures) else given.movedim(1, -1)
        return super().forward(rows.flatten(0, -2).mean(dim=0))

    def losses(self, box, batch):
        return {"box": F.l1_loss(box, torch.ones_like(box))}

    def decode(self, box, batch, score_threshold):
        return [Decoded(box.abs()[None], box.new_ones(1), box.new_zeros(1).long())] * len(batch)
