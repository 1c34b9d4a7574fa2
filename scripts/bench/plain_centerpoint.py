"""Pillar CenterPoint as its peers write it: padded pillars, torch's convolutions, and a loop over the boxes."""

from contextlib import contextmanager
from functools import partialmethod
from unittest import mock

import torch

from pcdet_lite import ops
from pcdet_lite.nn.backbones.bev import MapConv
from pcdet_lite.nn.heads.center import head
from pcdet_lite.nn.heads.center.targets import gaussian_radius
from pcdet_lite.nn.layers.sparse.tensor import VoxelFeatures
from pcdet_lite.nn.voxel_encoder import VoxelEncoder

SLOTS = 20  # the published recipe's for this network


def padded_pillars(encoder, batch, slots):
    bounds, size = encoder.grid.bounds(batch.extent), batch.points.new_tensor(encoder.grid.size)
    voxels = ops.voxelize(batch.points, encoder.grid.size, bounds, offsets=batch.offsets, max_points=slots)
    pillar, order = voxels.point_voxel.sort(stable=True)
    pillar, order = pillar[pillar >= 0], order[pillar >= 0]
    slot = torch.arange(len(pillar), device=pillar.device) - (voxels.counts.cumsum(0) - voxels.counts)[pillar]
    points = batch.points.new_zeros(len(voxels.counts), slots or int(voxels.counts.max()), batch.points.shape[1])
    points[pillar, slot] = batch.points[order]
    real = (torch.arange(points.shape[1], device=points.device) < voxels.counts[:, None])[..., None]

    xyz = points[..., :3]
    mean = xyz.sum(dim=1, keepdim=True) / voxels.counts[:, None, None]
    centre = size.new_tensor(bounds[:3]) + (voxels.coords[:, None, 1:].flip(2) + 0.5) * size
    rows = encoder.rows(points, torch.cat([xyz - mean, xyz - centre], dim=2)) * real
    (layer,) = encoder.layers
    rows = layer(rows.flatten(0, 1)).unflatten(0, points.shape[:2])
    # The peers let the padding into the maximum. Masking it lets the outputs be compared.
    features = (rows if slots else rows * real).max(dim=1).values
    return VoxelFeatures(features, voxels.coords, voxels.grid, len(batch))


def channels_first_map(voxels):
    (_, rows, columns), (cloud, _, y, x) = voxels.grid, voxels.coords.unbind(1)
    bev = voxels.features.new_zeros(voxels.clouds, voxels.features.shape[1], rows, columns)
    bev[cloud, :, y, x] = voxels.features
    return bev


def looped_heatmap(batch, centres, channel, channels):
    grid = centres.grid
    heat = batch.boxes.new_zeros(len(batch), grid.height, grid.width, channels)
    for box in centres.counted.nonzero()[:, 0]:
        radius, (x, y) = int(gaussian_radius(batch.boxes[box, None, 3:5] / grid.cell)), centres.peak[box].tolist()
        xs = torch.arange(max(x - radius, 0), min(x + radius + 1, grid.width), device=heat.device)
        ys = torch.arange(max(y - radius, 0), min(y + radius + 1, grid.height), device=heat.device)
        window = heat[centres.cloud[box], ys[0] : ys[-1] + 1, xs[0] : xs[-1] + 1, channel[box]]
        window.clamp_(min=torch.exp(-((xs - x) ** 2 + (ys[:, None] - y) ** 2) / (2 * ((2 * radius + 1) / 6) ** 2)))
    return heat.flatten(0, 2), heat.new_zeros(heat.shape[:3].numel(), dtype=torch.bool)


@contextmanager
def formulation(exact):
    """`exact` drops no point, so that the output can equal ours."""
    forward = partialmethod(padded_pillars, slots=None if exact else SLOTS)
    with (
        mock.patch.object(VoxelEncoder, "forward", forward),
        mock.patch.object(VoxelFeatures, "to_map", channels_first_map),
        mock.patch.object(MapConv, "forward", torch.nn.Conv2d.forward),
        mock.patch.object(head, "draw_heatmap", looped_heatmap),
    ):
        yield


def output(model, batch):
    maps = model(batch)
    return maps.heat, maps.codes
