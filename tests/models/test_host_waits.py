"""Counts where a training step would wait for a GPU, by running its CUDA path on the shim."""

import sys
from collections import Counter
from pathlib import Path

import pytest
import torch
from torch.overrides import TorchFunctionMode

from pcdet_lite.data import Demo, DetectionDataModule, SegmentationDataModule
from pcdet_lite.ops import dispatch
from tests.models.tiny import tiny_model

READS = {"item", "tolist", "numpy", "cpu", "__bool__", "__int__", "__float__", "__index__", "equal"}
SIZED_BY_VALUES = {"nonzero", "argwhere", "masked_select", "unique", "unique_consecutive", "bincount"}


def waits(name, args, kwargs):
    if name in ("__getitem__", "__setitem__"):
        keys = args[1] if isinstance(args[1], tuple) else [args[1]]
        return any(isinstance(key, list) or getattr(key, "dtype", None) is torch.bool for key in keys)
    if name == "repeat_interleave":
        return "output_size" not in kwargs and torch.is_tensor(args[min(1, len(args) - 1)])
    if name in ("tensor", "as_tensor"):  # a copy to the device waits too, unless it is asked not to
        return "device" in kwargs
    return name in READS | SIZED_BY_VALUES | {"new_tensor"} or (name == "where" and len(args) == 1)


class Waits(TorchFunctionMode):
    """By the name of our file that waits. Tensors deny being on the CPU, so that no check of values runs."""

    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        caller, kwargs = sys._getframe(1), kwargs or {}
        while Path(torch.__file__).parent in Path(caller.f_code.co_filename).parents:
            caller = caller.f_back
        if function == torch.Tensor.is_cpu.__get__:
            return caller.f_code is dispatch.has_kernels.__code__
        if waits(function.__name__, args, kwargs):
            self.counts[Path(caller.f_code.co_filename).stem] += 1
        return function(*args, **kwargs)


def count_waits(model, batch, monkeypatch):
    mode, launch = Waits(), dispatch.run_on_cpu

    def watched_launch(*args):  # torch switches a mode off inside the ops that it sees
        with mode:
            launch(*args)

    monkeypatch.setattr(dispatch, "run_on_cpu", watched_launch)
    with mode:
        model.losses(batch)
    return mode.counts


def test_the_counter_sees_each_kind_of_wait():
    values = torch.arange(3)
    with Waits() as mode:
        values.tolist(), int(values[0]), values[values > 0], values.repeat_interleave(values), values.new_tensor([1])
        values.sum(), values[values], values.repeat_interleave(2)
    assert mode.counts == {"test_host_waits": 5}


@pytest.mark.parametrize(
    ("preset", "sizes"),
    [
        ("tiny_3dssd", {"set_abstraction": 4}),  # the real neighbours at each scale
        ("tiny_centerpoint_pillar", {"voxels": 1, "targets": 1}),  # the pillars; the cells under the Gaussians
        ("tiny_centerpoint", {"voxels": 1, "targets": 1, "sparse_table": 1}),  # the outputs of each strided layer
        ("tiny_kpconv", {"voxels": 1}),  # the points of each level but the first
        ("tiny_kpconv_det", {"voxels": 2, "seeds": 1, "set_abstraction": 1}),  # the largest cloud
    ],
)
def test_the_losses_wait_for_the_device_only_to_learn_an_output_s_size(preset, sizes, shim, monkeypatch):
    task = SegmentationDataModule if preset == "tiny_kpconv" else DetectionDataModule
    data = task(Demo(train_frames=4, val_frames=1), batch_size=2, num_workers=0)
    model = tiny_model(data, preset)
    batch = next(iter(data.train_dataloader(model.input_spec)))
    shim.install(monkeypatch)
    assert count_waits(model, batch, monkeypatch) == sizes
