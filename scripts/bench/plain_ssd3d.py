"""3DSSD as its peers write it: every group padded to full size."""

from contextlib import contextmanager
from unittest import mock

import torch

from pcdet_lite import ops
from pcdet_lite.nn.layers.set_abstraction import GroupPool, even_offsets


def padded_groups(pool, points, centres):
    xyz, flat_centres, scale = points.xyz.flatten(0, 1), centres.flatten(0, 1), pool.scale
    clouds = {"offsets": even_offsets(points.xyz), "center_offsets": even_offsets(centres)}
    groups = ops.ball_query(xyz, flat_centres, scale.radius, scale.neighbors, min_radius=pool.min_radius, **clouds)
    slots = groups.where(groups >= 0, groups[:, :1]).clamp(min=0).flatten()
    relative = xyz.index_select(0, slots).view(*groups.shape, 3) - flat_centres[:, None]
    rows = torch.cat([relative.flatten(0, 1), points.features.flatten(0, 1).index_select(0, slots)], dim=1)
    return pool.layers(rows).unflatten(0, groups.shape).max(dim=1).values


@contextmanager
def formulation(exact):
    with mock.patch.object(GroupPool, "forward", padded_groups):
        yield


def output(model, batch):
    found = model(batch)
    return found.class_logits, found.box_codes
