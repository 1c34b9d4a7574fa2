"""Counts where a training step would wait for a GPU, by running its CUDA path on the shim."""

import sys
from collections import Counter
from functools import partial
from pathlib import Path

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from pcdet_lite.data import Demo, DetectionDataModule, SegmentationDataModule
from pcdet_lite.ops.backend import dispatch
from tests.models.tiny import tiny_model

COPIES = {"tolist", "numpy", "cpu", "new_tensor"}
READS = {"_local_scalar_dense", "equal", "allclose", "nonzero", "masked_select", "_unique2", "unique_dim", "bincount"}


def caller():
    """The nearest frame outside torch, above the mode that asks."""
    frame = sys._getframe(2)
    while "/torch/" in frame.f_code.co_filename or frame.f_code.co_name.startswith("__torch_"):
        frame = frame.f_back
    return frame.f_code


class Calls(TorchFunctionMode):
    """The waits that only Python sees. Tensors deny being on the CPU, so that no check of values runs."""

    def __init__(self, counts):
        super().__init__()
        self.counts, self.on_host = counts, None

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function == torch.Tensor.is_cpu.__get__:
            return caller() is dispatch.has_kernels.__code__
        if self.waits(function.__name__, args, kwargs or {}):
            self.counts[Path(caller().co_filename).stem] += 1
        result = function(*args, **kwargs or {})
        if function is torch.tensor:
            self.on_host = result
        return result

    def waits(self, name, args, kwargs):
        if name in ("__getitem__", "__setitem__"):
            keys = args[1] if isinstance(args[1], tuple) else [args[1]]
            return any(isinstance(key, list) or getattr(key, "dtype", None) is torch.bool for key in keys)
        if name == "repeat_interleave":
            return "output_size" not in kwargs and torch.is_tensor(args[min(1, len(args) - 1)])
        if name == "to":  # a copy to the device waits too, unless it is asked not to
            return args[0] is self.on_host and not kwargs.get("non_blocking")
        return name in COPIES or (name in ("tensor", "as_tensor") and "device" in kwargs)


class Reads(TorchDispatchMode):
    """Values that reach the host, or that size an output."""

    def __init__(self, counts):
        super().__init__()
        self.counts = counts

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function.overloadpacket.__name__ in READS:
            self.counts[Path(caller().co_filename).stem] += 1
        with torch._C.DisableTorchFunction():
            return function(*args, **kwargs or {})


def count_waits(job, monkeypatch):
    """By the name of the file that waits."""
    counts, launch = Counter(), dispatch.run_on_cpu

    def watched(job, *args):  # torch switches a mode off inside the ops that it sees
        with torch._C._EnableTorchFunction(), Calls(counts), Reads(counts):
            job(*args)

    monkeypatch.setattr(dispatch, "run_on_cpu", partial(watched, launch))
    watched(job)
    return counts


@pytest.mark.parametrize(
    "job",
    [
        lambda values: values.tolist(),
        lambda values: values[: values[1]],
        lambda values: values[values > 0],
        lambda values: values.repeat_interleave(values),
        lambda values: values.new_tensor([1]),
        lambda values: torch.tensor([1]).to(values.device),
    ],
)
def test_the_counter_sees_each_kind_of_wait(job, monkeypatch):
    assert count_waits(partial(job, torch.arange(3)), monkeypatch) == {"test_host_waits": 1}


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
def test_both_passes_wait_for_the_device_only_to_learn_an_output_s_size(preset, sizes, shim, monkeypatch):
    task = SegmentationDataModule if preset == "tiny_kpconv" else DetectionDataModule
    data = task(Demo(train_frames=4, val_frames=1), batch_size=2, num_workers=0)
    model = tiny_model(data, preset)
    batch = next(iter(data.train_dataloader(model.input_spec)))
    shim.install(monkeypatch)
    assert count_waits(lambda: sum(model.losses(batch).values()).backward(), monkeypatch) == sizes
