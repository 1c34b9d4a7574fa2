"""A whole training step of each published size, beside its peers' formulation in plain PyTorch.

    python -m scripts.bench.training_step KITTI_DIR SEMANTICKITTI_DIR [PRESET...]

Both sides have the same weights and draws, and use our sampling and neighbour search. A step is loading, targets, the
forward and backward passes, and the update.
"""

import sys
from contextlib import nullcontext
from functools import partial

import torch

from pcdet_lite import build_model
from pcdet_lite.data import DetectionDataModule, Kitti, SegmentationDataModule, SemanticKitti
from pcdet_lite.runs.allocator import keep_freed_memory
from scripts.bench import plain_centerpoint, plain_kpconv, plain_ssd3d
from scripts.bench.timing import figure, peak_megabytes, print_table, race, spread

KITTI = {"classes": ["Car", "Pedestrian", "Cyclist"], "point_range": [0, -39.68, -3, 69.12, 39.68, 1]}
PRODUCTS = ("aten::mm", "aten::addmm", "aten::bmm", "aten::baddbmm", "convolution", "sparse_conv")
# Each preset's baseline, batch size and settings.
PRESETS = {
    "3dssd": (plain_ssd3d, 1, {}),
    "centerpoint_pillar": (plain_centerpoint, 1, {}),
    "kpconv": (plain_kpconv, 4, {"cell_size": 0.06, "sphere_radius": 4.0}),
    "kpconv_small": (plain_kpconv, 4, {}),
}


def product_share(step):
    step()  # pages in what the measurement of memory gave back
    with torch.profiler.profile() as profile:
        step()
    times = {event.key: event.self_cpu_time_total for event in profile.key_averages()}
    return sum(time for key, time in times.items() if any(part in key for part in PRODUCTS)) / sum(times.values())


def compare(preset, kitti, semantickitti):
    plain, batch_size, settings = PRESETS[preset]
    if plain is plain_kpconv:
        data = SegmentationDataModule(SemanticKitti(semantickitti), sampler="balanced", num_workers=0)
    else:
        data = DetectionDataModule(Kitti(kitti), num_workers=0, **KITTI)
    torch.manual_seed(0)
    model = build_model(preset, data, **settings)
    optimizer = model.configure_optimizers()
    load = partial(data.examples(model.input_spec), data.sampler(model.input_spec).draws(0)[:batch_size])

    def step(formulation):
        with formulation():
            sum(model.losses(load()).values()).backward()
        optimizer.step()
        optimizer.zero_grad()

    batch = load()
    step(nullcontext)  # moves the running statistics off their initial values
    with model.inferring():
        ours = plain.output(model, batch)
        with plain.formulation(exact=True):
            torch.testing.assert_close(ours, plain.output(model, batch), rtol=1e-3, atol=1e-3)

    steps = [partial(step, nullcontext), partial(step, partial(plain.formulation, exact=False))]
    ours, theirs = race(*steps, rounds=7, calls=1)
    times = [spread(ours), spread(theirs), spread(theirs / ours)]
    memory = [figure(peak_megabytes(step)) for step in steps]
    return [f"`{preset}`", f"{len(batch.points):,}", *times, *memory, f"{product_share(steps[0]):.0%}"]


if __name__ == "__main__":
    keep_freed_memory()
    print(f"{torch.get_num_threads()} thread(s)\n")
    columns = ["Model", "Points", "Ours, ms", "Plain, ms", "Ratio", "Ours, MB", "Plain, MB", "Products"]
    print_table(columns, (compare(preset, *sys.argv[1:3]) for preset in sys.argv[3:] or PRESETS))
