"""Rigid KP-FCNN as its authors write it: padded neighbours, and every kernel point's influence on each."""

from contextlib import contextmanager
from unittest import mock

import torch
from torch.nn import functional as F

from pcdet_lite.models import KPFCNN
from pcdet_lite.nn.layers.kpconv.blocks import SLOPE
from pcdet_lite.nn.layers.kpconv.pyramid import build_pyramid


def padded(values, table, filler):
    """[M, H, C]. A missing neighbour is an extra row."""
    rows = torch.cat([values, torch.full_like(values[:1], filler)])
    return rows.index_select(0, (table % len(rows)).flatten()).unflatten(0, table.shape)


def simple(block, features, neighbors):
    conv = block.conv
    relative = padded(neighbors.xyz, neighbors.table, 1e6) - neighbors.centres[:, None]
    distances = (relative[:, :, None] - conv.kernel_points).square().sum(dim=3).sqrt()
    influence = (1 - distances / conv.extent).clamp(min=0).transpose(1, 2)  # [M, K, H]
    sums = influence @ padded(features, neighbors.table, 0.0)
    return block.activation(block.norm(F.linear(sums.flatten(1), conv.weight.flatten(1))))


def bottleneck(block, features, neighbors):
    shortcut = padded(features, neighbors.table, -torch.inf).max(dim=1).values if block.strided else features
    return F.leaky_relu(
        block.expand(simple(block.conv, block.reduce(features), neighbors)) + block.shortcut(shortcut), SLOPE
    )


def reference_logits(model, batch):
    encoder, height = model.encoder, batch.xyz[:, 2:] / model.encoder.height_scale
    levels = build_pyramid(batch.xyz, batch.offsets, batch.extent, encoder.cell, encoder.radii, encoder.limits)
    features, skips = torch.cat([torch.ones_like(height), height, batch.features], dim=1), []
    for index, (level, blocks) in enumerate(zip(levels, encoder.stages, strict=True)):
        neighbors = level.neighbors_of(level)
        if index == 0:
            features = simple(encoder.stem, features, neighbors)
        else:
            features = bottleneck(encoder.strided[index - 1], features, levels[index - 1].neighbors_of(level))
        for block in blocks:
            features = bottleneck(block, features, neighbors)
        skips.append(features)
    for index, step in zip(model.decoder.steps, model.decoder, strict=True):
        copied = features.index_select(0, levels[index + 1].nearest(levels[index]))
        features = step.activation(step.norm(step.linear(torch.cat([copied, skips[index]], dim=1))))
    return model.head(features)


def reference_losses(model, batch):
    return {"class": model.loss(reference_logits(model, batch), batch.point_labels)}


@contextmanager
def formulation(exact):
    with mock.patch.multiple(KPFCNN, segment=reference_logits, losses=reference_losses):
        yield


def output(model, batch):
    return model.segment(batch)
