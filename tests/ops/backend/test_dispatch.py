import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from pcdet_lite import ops
from pcdet_lite.ops.backend import dispatch
from tests.ops.inputs import cloud, random_boxes


def every_op(_=None):
    """Inputs large enough for each kernel to use its threads."""
    xyz, boxes, offsets = torch.tensor(cloud("random", 80_000)), random_boxes(200), [0, 40_000, 80_000]
    voxels, leaf = ops.voxelize(xyz, 0.1, (-2, -2, -2, 2, 2, 2), offsets=offsets), xyz.clone().requires_grad_()
    voxels.max(leaf).sum().backward()
    return [
        ops.farthest_point_sample(xyz, 30, offsets=offsets),
        ops.ball_query(xyz, xyz[::100], 0.2, 8, offsets=offsets, center_offsets=[0, 400, 800]),
        ops.box_iou_3d(boxes, boxes),
        ops.points_in_boxes(xyz, boxes[:9]),
        voxels.mean(xyz),
        leaf.grad,
    ]


def test_results_are_the_same_on_one_thread_on_three_and_in_a_worker_forked_after_that():
    expected, before = every_op(), torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        threaded = every_op()
        (forked,) = torch.utils.data.DataLoader([0], num_workers=1, collate_fn=every_op, timeout=120)
    finally:
        torch.set_num_threads(before)
    torch.testing.assert_close([threaded, forked], [expected, expected], rtol=0, atol=0)


def test_the_kernels_link_no_part_of_torch_so_an_upgrade_cannot_break_them():
    binary = Path(dispatch.native.__file__).read_bytes()
    assert b"farthest_point_sample" in binary
    assert not [name for name in (b"libtorch", b"libc10", b"_ZN3c10", b"_ZN2at") if name in binary]


def test_the_ops_need_only_torch_and_numpy_and_run_on_a_processor_without_avx2():
    script = """
import sys
missing = "cuda hydra lightning platformdirs pydantic wandb _pcdet_lite_avx2"
sys.modules.update(dict.fromkeys(missing.split()))
import torch
from pcdet_lite import ops
print(ops.farthest_point_sample(torch.eye(3), 2).tolist())
"""
    environment = os.environ | {"ATEN_CPU_CAPABILITY": "default"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) == "[[0, 1]]\n"


def test_a_device_with_no_kernels_goes_through_the_cpu_with_one_warning(monkeypatch, caplog):
    monkeypatch.setattr(dispatch, "has_kernels", lambda tensor: False)
    dispatch._warn_of_copies.cache_clear()
    assert ops.farthest_point_sample(xyz=torch.eye(3), count=2).tolist() == [[0, 1]]
    assert ops.voxelize(torch.eye(3), 2, (0, 0, 0, 2, 2, 2)).counts.tolist() == [3]
    assert caplog.text.count("copied to the CPU") == 1


def test_an_output_of_the_wrong_layout_is_refused_rather_than_copied():
    boxes = torch.tensor(random_boxes(3))
    with pytest.raises(TypeError):
        torch.ops.pcdet_lite.box_iou(boxes, boxes, False, torch.empty(3, 3).T)


def test_the_registered_ops_write_only_what_their_schemas_declare():
    from torch._subclasses.schema_check_mode import SchemaCheckMode

    # The mode sees a write as a change of value, and `torch.empty` may return the block that holds an earlier result.
    # Deterministic torch fills it with True, the largest integer or NaN.
    torch.use_deterministic_algorithms(True)
    try:
        with SchemaCheckMode() as mode:
            every_op()
            ops.nms_bev(random_boxes(3)[[0, 0, 1]], torch.ones(3), 0.1)
    finally:
        torch.use_deterministic_algorithms(False)
    assert {"pcdet_lite::ball_query", "pcdet_lite::nms_bev"} <= {mutation.op_name for mutation in mode.mutated}
