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


def simple(block, features, around):
    conv = block.conv
    relative = padded(around.xyz, around.table, 1e6) - around.centres[:, None]
    distances = (relative[:, :, None] - conv.kernel_points).square().sum(dim=3).sqrt()
    influence = (1 - distances / conv.extent).clamp(min=0).transpose(1, 2)  # [M, K, H]
    sums = influence @ padded(features, around.table, 0.0)
    return block.activation(block.norm(F.linear(sums.flatten(1), conv.weight.flatten(1))))


def bottleneck(block, features, around):
    shortcut = padded(features, around.table, -torch.inf).max(dim=1).values if block.strided else features
    return F.leaky_relu(
        block.expand(simple(block.conv, block.reduce(features), around)) + block.shortcut(shortcut), SLOPE
    )


def reference_logits(model, batch):
    encoder, height = model.encoder, batch.xyz[:, 2:] / model.encoder.height_scale
    levels = build_pyramid(batch.xyz, batch.offsets, batch.extent, encoder.cell, encoder.radii, encoder.limits)
    features, skips = torch.cat([torch.ones_like(height), height, batch.features], dim=1), []
    for index, (level, blocks) in enumerate(zip(levels, encoder.stages, strict=True)):
        around = level.around(level)
        if index == 0:
            features = simple(encoder.stem, features, around)
        else:
            features = bottleneck(encoder.strided[index - 1], features, levels[index - 1].around(level))
        for block in blocks:
            features = bottleneck(block, features, around)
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
