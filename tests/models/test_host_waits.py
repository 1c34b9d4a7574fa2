"""Counts, on the stand-in, where a training step would wait for a GPU."""

from collections import Counter

import pytest
import torch
from lightning import Callback

from pcdet_lite import ops
from pcdet_lite.data import Demo, DetectionDataModule, SegmentationDataModule
from pcdet_lite.ops.kernel_points import kernel_sums
from pcdet_lite.ops.sparse_table import ConvGeometry, neighbor_table
from tests.models.tiny import quiet_trainer, tiny_model


class StepWaits(Callback):
    """The waits from the end of one step to the end of the next: its batch, both passes, the update and the log."""

    def __init__(self, waits):
        self.waits = waits

    def on_train_batch_end(self, *args):
        self.last = Counter(self.waits)
        self.waits.clear()


@pytest.mark.parametrize(
    ("preset", "sizes"),
    [
        ("tiny_3dssd", {"set_abstraction": 4}),  # the real neighbours at each scale
        ("tiny_centerpoint_pillar", {"voxels": 1, "targets": 1}),  # the pillars; the cells under the Gaussians
        ("tiny_centerpoint", {"voxels": 1, "targets": 1, "sparse_table": 3}),  # strided outputs; each table's pairs
        ("tiny_kpconv", {"voxels": 1}),  # the points of each level but the first
        ("tiny_kpconv_det", {"voxels": 2, "seeds": 1, "set_abstraction": 1}),  # the largest cloud
    ],
)
def test_a_step_waits_only_for_its_loss_and_for_the_sizes_of_outputs(preset, sizes, stand_in):
    assert waits_of_a_step(stand_in, preset) == sizes | {"base": 1}


def test_a_refiner_waits_only_to_decode_the_boxes_that_it_learns_on(stand_in):
    plain = waits_of_a_step(stand_in, "tiny_centerpoint_pillar")
    assert waits_of_a_step(stand_in, "tiny_centerpoint_pillar", refiner_width=8) - plain == {"nms": 2 * 4}


def waits_of_a_step(stand_in, preset, **settings):
    task = SegmentationDataModule if preset == "tiny_kpconv" else DetectionDataModule
    data = task(Demo(train_frames=4, val_frames=1), batch_size=2, epoch_size=4, num_workers=0)
    model = tiny_model(data, preset, **settings)
    with stand_in.plugged_in(), stand_in.quickly(), stand_in.counting_waits() as waits:
        step = StepWaits(waits)
        quiet_trainer(accelerator="cuda", limit_val_batches=0, gradient_clip_val=1, callbacks=[step]).fit(model, data)
    return step.last


def test_the_ops_that_a_quick_run_gives_to_the_cpu_never_wait(stand_in):
    with stand_in.plugged_in(), stand_in.counting_waits() as waits:
        xyz, kernel = torch.rand(9, 3, device="cuda"), torch.rand(1, 2, 3, device="cuda", requires_grad=True)
        ops.farthest_point_sample(xyz, 2)
        neighbors = ops.ball_query(xyz, xyz, 1.0, 4)
        kernel_sums(xyz, xyz, neighbors, kernel, 1.0, xyz.clone().requires_grad_()).sum().backward()
        neighbor_table(torch.arange(9, device="cuda"), (3, 3, 3), ConvGeometry())
    assert not waits
