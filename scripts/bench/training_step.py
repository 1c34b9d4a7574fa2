"""A whole training step of each published size, beside its peers' formulation in plain PyTorch.

    python -m scripts.bench.training_step KITTI_DIR SEMANTICKITTI_DIR [PRESET...]

Both sides have the same weights and draws, and use our sampling and neighbour search. A step is loading, targets, the
forward and backward passes, and the update.
"""

import multiprocessing
import sys
from contextlib import contextmanager, nullcontext
from functools import cache, partial

import torch

from pcdet_lite import build_model
from pcdet_lite.cli.main import keep_freed_memory
from pcdet_lite.data import DetectionDataModule, Kitti, SegmentationDataModule, SemanticKitti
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


class Side:
    """One formulation of one preset. Each gets a process of its own, or one would inherit the other's heap."""

    def __init__(self, preset, kitti, semantickitti, is_plain):
        keep_freed_memory()
        self.plain, batch_size, settings = PRESETS[preset]
        if self.plain is plain_kpconv:
            data = SegmentationDataModule(SemanticKitti(semantickitti), sampler="balanced", num_workers=0)
        else:
            data = DetectionDataModule(Kitti(kitti), num_workers=0, **KITTI)
        torch.manual_seed(0)
        self.model = build_model(preset, data, **settings)
        self.optimizer, wanted = self.model.configure_optimizers(), self.model.input_spec
        self.load = partial(data.examples(wanted), data.sampler(wanted).draws(0)[:batch_size])
        self.formulation = partial(self.plain.formulation, exact=False) if is_plain else nullcontext

    def step(self):
        with self.formulation():
            sum(self.model.losses(self.load()).values()).backward()
        self.optimizer.step()
        self.optimizer.zero_grad()

    def megabytes(self):
        self.step()  # makes the optimizer's state
        return peak_megabytes(self.step)

    def points(self):
        return len(self.load().points)

    def product_share(self):
        self.step()
        with torch.profiler.profile() as profile:
            self.step()
        times = {event.key: event.self_cpu_time_total for event in profile.key_averages()}
        return sum(time for key, time in times.items() if any(part in key for part in PRODUCTS)) / sum(times.values())

    def check_outputs(self):
        """After some steps, which move the running statistics off their initial values."""
        batch = self.load()
        with self.model.inferring():
            ours = self.plain.output(self.model, batch)
            with self.plain.formulation(exact=True):
                torch.testing.assert_close(ours, self.plain.output(self.model, batch), rtol=1e-3, atol=1e-3)


side_of = cache(Side)


def act(side, method):
    return getattr(side_of(*side), method)()


@contextmanager
def hosted(*side):
    """A function that calls a Side's method, by name, in the Side's own process."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        yield lambda method: pool.apply(act, (side, method))


def compare(preset, *folders):
    with hosted(preset, *folders, False) as ours, hosted(preset, *folders, True) as plain:
        memory = [figure(side("megabytes")) for side in (ours, plain)]
        our_times, plain_times = race(partial(ours, "step"), partial(plain, "step"), rounds=7, calls=1)
        times = [spread(our_times), spread(plain_times), spread(plain_times / our_times)]
        share = ours("product_share")
        ours("check_outputs")
        return [f"`{preset}`", f"{ours('points'):,}", *times, *memory, f"{share:.0%}"]


if __name__ == "__main__":
    print(f"{torch.get_num_threads()} thread(s)\n")
    columns = ["Model", "Points", "Ours, ms", "Plain, ms", "Ratio", "Ours, MB", "Plain, MB", "Products"]
    print_table(columns, (compare(preset, *sys.argv[1:3]) for preset in sys.argv[3:] or PRESETS))
