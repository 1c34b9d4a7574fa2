"""Train and time on a GPU, on generated scans. scripts/gpu_check.sh runs all three jobs.

python -m scripts.bench.gpu training|ops|steps [--tiny]
"""

import argparse
import sys
import time
import traceback
from contextlib import nullcontext
from functools import cache, partial

import numpy as np
import torch
from lightning import Callback

from pcdet_lite import build_model, ops
from pcdet_lite.data import Demo, DetectionDataModule, SegmentationDataModule
from pcdet_lite.engine.callbacks.fast_math import FastMath
from scripts.bench import plain_centerpoint, plain_kpconv, plain_ssd3d
from scripts.bench.timing import figure, print_table, race, spread
from tests.models.tiny import quiet_trainer, tiny_model

PRESETS = ("3dssd", "centerpoint", "centerpoint_pillar", "kpconv", "kpconv_deform", "kpconv_det")
PLAIN = {"3dssd": plain_ssd3d, "centerpoint_pillar": plain_centerpoint, "kpconv": plain_kpconv}
failures = []


@cache
def data_for(segments, tiny):
    task, workers = SegmentationDataModule if segments else DetectionDataModule, 0 if tiny else "auto"
    return task(Demo(train_frames=2 if tiny else 16, val_frames=1), batch_size=2, epoch_size=100, num_workers=workers)


def model_and_data(preset, tiny):
    data = data_for(preset in ("kpconv", "kpconv_deform"), tiny)
    torch.manual_seed(0)
    if not tiny:
        return build_model(preset, data), data
    as_published = {"point_widths": [8]} if preset == "centerpoint_pillar" else {}  # one point layer
    return tiny_model(data, f"tiny_{preset.removesuffix('_deform')}", **as_published), data


def row(name, job):
    """A job's cells, or else its error, so that the others still run."""
    try:
        return [name, *job()]
    except Exception:
        failures.append(traceback.format_exc(limit=-4))
        return [name, "FAILED"]


class Steps(Callback):
    def __init__(self):
        self.losses, self.ends = [], []

    def on_train_batch_end(self, trainer, model, outputs, *args):
        self.losses.append(float(outputs["loss"]))
        self.ends.append(time.perf_counter())


def train(preset, precision, tiny):
    (model, data), steps = model_and_data(preset, tiny), Steps()
    options = {"max_steps": 3 if tiny else 50, "limit_val_batches": 0, "callbacks": [FastMath(True, True), steps]}
    torch.cuda.reset_peak_memory_stats()
    quiet_trainer(accelerator="cuda", devices=1, precision=precision, **options).fit(model, data)
    first, last = (np.median(part) for part in (steps.losses[:10], steps.losses[-10:]))
    assert np.isfinite(last) and (tiny or last < first), f"The loss went from {first} to {last}."
    megabytes = torch.cuda.max_memory_allocated() / 1e6
    return [figure(first), figure(last), figure(1000 * np.median(np.diff(steps.ends))), figure(megabytes)]


def training(tiny):
    mixed = "bf16-mixed" if torch.cuda.is_bf16_supported(including_emulation=False) else "16-mixed"
    jobs = {f"{name}, {kind}": partial(train, name, kind, tiny) for name in PRESETS for kind in ("32-true", mixed)}
    print_table(["Model", "First loss", "Last loss", "ms a step", "Peak MB"], map(row, jobs, jobs.values()))


def compare(ours, plain, tiny):
    def finished(job):
        job()
        torch.cuda.synchronize()

    own, theirs = race(partial(finished, ours), partial(finished, plain), rounds=1 if tiny else 5, calls=1)
    return [spread(own), spread(theirs), spread(theirs / own)]


def plain_sampling(xyz, count):
    distances, chosen = torch.full_like(xyz[:, 0], torch.inf), [xyz.new_zeros(1, dtype=torch.int64)]
    for _ in range(count - 1):
        distances = distances.minimum((xyz - xyz[chosen[-1]]).square().sum(dim=1))
        chosen.append(distances.argmax(keepdim=True, dim=0))
    return torch.cat(chosen)


def time_ops(tiny):
    scan = torch.from_numpy(Demo().read("train_0000").xyz)
    xyz = scan[torch.randperm(len(scan))[: 256 if tiny else 16_384]].cuda()
    count, values = len(xyz) // 4, torch.rand(len(xyz) * 12, 64, device="cuda")
    runs = torch.arange(len(xyz) + 1, device="cuda") * 12
    owners = torch.arange(len(values), device="cuda")[:, None].expand_as(values) // 12
    jobs = {
        "Sampling a quarter": (partial(ops.farthest_point_sample, xyz, count), partial(plain_sampling, xyz, count)),
        "Ball query, nearest 32": (
            partial(ops.ball_query, xyz, xyz[:count], 0.8, 32, nearest=True),
            lambda: torch.cdist(xyz[:count], xyz).topk(32, largest=False),
        ),
        "Voxelize": (
            partial(ops.voxelize, xyz, 0.1, (-80, -80, -5, 80, 80, 5)),
            lambda: (xyz / 0.1).floor().int().unique(dim=0, return_inverse=True),
        ),
        "Segment maximum": (
            partial(ops.segment_max, values, runs),
            lambda: values.new_zeros(len(xyz), 64).scatter_reduce(0, owners, values, "amax"),
        ),
    }
    rows = (row(name, partial(compare, *pair, tiny)) for name, pair in jobs.items())
    print_table([f"On {len(xyz):,} points", "Ours, ms", "Plain, ms", "Ratio"], rows)


def compare_steps(preset, tiny):
    model, data = model_and_data(preset, tiny)
    batch = data.examples(model.input_spec)(data.sampler(model.input_spec).draws(0)[:2]).to("cuda")
    model.cuda()

    def step(formulation):
        with formulation():
            sum(model.losses(batch).values()).backward()

    return compare(partial(step, nullcontext), partial(step, partial(PLAIN[preset].formulation, exact=False)), tiny)


def steps(tiny):
    rows = (row(preset, partial(compare_steps, preset, tiny)) for preset in PLAIN)
    print_table(["Both passes", "Ours, ms", "Plain, ms", "Ratio"], rows)


if __name__ == "__main__":
    jobs, parser = {"training": training, "ops": time_ops, "steps": steps}, argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--tiny", action="store_true", help="small models and inputs, for the stand-in")
    arguments = parser.parse_args()
    jobs[arguments.job](arguments.tiny)
    sys.exit("\n".join(failures) or None)
