"""A rigid KP-FCNN training step against the reference formulation: padded neighbours, dense influence, plain PyTorch.

    python -m scripts.bench.kpconv_step SEMANTICKITTI_DIR

Both sides have the same weights and batch, and build the pyramid with our ops. A step is the pyramid, the forward and
backward passes, and the update.
"""

import sys
from functools import partial

import torch
from torch.nn import functional as F

from pcdet_lite import build_model
from pcdet_lite.data import SegmentationDataModule, SemanticKitti
from pcdet_lite.nn.kpconv.blocks import SLOPE
from pcdet_lite.nn.kpconv.pyramid import build_pyramid
from pcdet_lite.runs.allocator import keep_freed_memory
from scripts.bench.timing import figure, peak_megabytes, print_table, race, spread

SPHERES = 4
PRESETS = {"kpconv": {"cell_size": 0.06, "sphere_radius": 4.0}, "kpconv_small": {}}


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


def train_step(model, optimizer, batch, logits_of):
    model.loss(logits_of(batch), batch.point_labels).backward()
    optimizer.step()
    optimizer.zero_grad()


def compare(root, preset):
    datamodule = SegmentationDataModule(SemanticKitti(root), sampler="balanced", batch_size=SPHERES, num_workers=0)
    torch.manual_seed(0)
    model = build_model(preset, datamodule, **PRESETS[preset])
    batch = next(iter(datamodule.train_dataloader(model.input_spec)))
    rivals, optimizer = (model.segment, partial(reference_logits, model)), model.configure_optimizers()
    with torch.no_grad():
        torch.testing.assert_close(*(logits_of(batch) for logits_of in rivals), rtol=1e-3, atol=1e-3)
    steps = [partial(train_step, model, optimizer, batch, logits_of) for logits_of in rivals]
    ours, theirs = race(*steps, rounds=3, calls=1)
    memory = [figure(peak_megabytes(step)) for step in steps]
    return [f"`{preset}`", f"{len(batch.points):,}", spread(ours), spread(theirs), spread(theirs / ours), *memory]


if __name__ == "__main__":
    keep_freed_memory()
    print(f"{SPHERES} spheres a step, {torch.get_num_threads()} thread(s)\n")
    columns = ["Model", "Points", "Ours (ms)", "Reference (ms)", "Speed-up", "Our peak (MB)", "Its peak (MB)"]
    print_table(columns, (compare(sys.argv[1], preset) for preset in PRESETS))
