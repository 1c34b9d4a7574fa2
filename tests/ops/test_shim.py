"""The shim is only proof if it fails on broken kernels."""

import numpy as np
import pytest
import torch

from pcdet_lite import ops
from pcdet_lite.ops import reference
from pcdet_lite.ops.backend.launch import launch
from tests.ops.inputs import cloud, random_boxes
from tests.ops.shim import KernelFault, Shim


@pytest.fixture
def break_kernel(shim_folder, monkeypatch):
    def edit(text):
        old, new = change
        assert old in text
        return text.replace(old, new)

    change, broken = [], Shim(shim_folder, edit)
    broken.install(monkeypatch)
    yield lambda old, new: change.extend([old, new])
    broken.close()


def test_a_removed_barrier_gives_wrong_samples(break_kernel):
    break_kernel("__syncthreads();", "")
    xyz = cloud("random", 300)
    assert not np.array_equal(ops.farthest_point_sample(xyz, 20), reference.farthest_point_sample(xyz, 20, [0, 300]))


def test_an_index_off_by_one_is_caught_by_address_sanitizer(break_kernel):
    break_kernel("i >= total", "i > total")
    with pytest.raises(KernelFault, match=r"heap-buffer-overflow(.|\n)*points_in_boxes\.cu"):
        ops.points_in_boxes(cloud("random", 10), random_boxes(2))


@pytest.mark.parametrize(
    ("change", "message"), [({0: torch.zeros(1, 7)}, "Argument 0"), ({1: 1.0}, "Argument 1"), ({6: 0}, "takes 6")]
)
def test_arguments_must_match_the_kernels_signature(shim, monkeypatch, change, message):
    shim.install(monkeypatch)
    box = torch.zeros(1, 7, dtype=torch.float64)
    arguments = dict(enumerate([box, 1, box, 1, False, torch.zeros(1, 1)])) | change
    with pytest.raises(KernelFault, match=message):
        launch("box_iou.cu", "box_iou_float", 1, 32, *arguments.values())
