import numpy as np
import pytest
import torch

from pcdet_lite import ops
from tests.ops.inputs import cloud, random_boxes

XYZ, BOXES, RANGE = torch.tensor(cloud("random", 40)), torch.tensor(random_boxes(5)), (-2, -2, -2, 2, 2, 2)
NAN_XYZ, NAN_BOXES = XYZ.index_fill(0, torch.tensor(7), torch.nan), BOXES.index_fill(0, torch.tensor(3), torch.inf)

ON_PACKED_POINTS = {
    "farthest_point_sample": lambda xyz, at: ops.farthest_point_sample(xyz, 9, offsets=at, features=xyz),
    "ball_query": lambda xyz, at: ops.ball_query(xyz, xyz, 1, 4, offsets=at, center_offsets=at, nearest=True),
    "points_in_boxes": lambda xyz, at: ops.points_in_boxes(xyz, BOXES, offsets=at, box_offsets=[0, 2, 5]),
    "box_query": lambda xyz, at: ops.box_query(xyz, BOXES, 4, offsets=at, box_offsets=[0, 2, 5]),
    "segment_max": lambda xyz, at: ops.segment_max(xyz, at).float(),
    "voxelize": lambda xyz, at: ops.voxelize(xyz, 1, RANGE, offsets=at, max_voxels=9, max_points=2).max(xyz).float(),
}
each_op = pytest.mark.parametrize("op", ON_PACKED_POINTS.values(), ids=ON_PACKED_POINTS)


@each_op
def test_views_numpy_arrays_float64_and_leaves_give_the_same_result(op):
    records = np.zeros(40, [("xyz", np.float32, 3), ("ring", np.uint8)])
    records["xyz"] = XYZ
    forms = [
        torch.cat([XYZ, XYZ], 1)[:, 3:],
        XYZ.T.contiguous().T,
        XYZ.double(),
        XYZ.clone().requires_grad_(),
        np.frombuffer(XYZ.numpy().tobytes(), np.float32).reshape(-1, 3),
        XYZ.flip(0).numpy()[::-1],
        records["xyz"],
    ]
    for form in forms:
        assert torch.equal(op(form, torch.tensor([0, 15, 40], dtype=torch.int32)), op(XYZ, [0, 15, 40]))
    with torch.inference_mode():
        assert torch.equal(op(XYZ.bfloat16(), [0, 15, 40]), op(XYZ.bfloat16().float(), [0, 15, 40]))


BAD_OFFSETS = [[1, 15, 40], [0, 15, 41], [0, 15, 39], [0, 50, 40], [0, -(2**62), 2**62]]


@each_op
def test_the_cpu_refuses_offsets_that_do_not_cover_the_rows(op):
    for offsets in BAD_OFFSETS:
        with pytest.raises(ValueError, match="offsets must start at 0, never fall, and end at the number of rows, 40"):
            op(XYZ, offsets)


@each_op
def test_no_value_makes_a_cuda_kernel_leave_its_arrays(op, shim, monkeypatch):
    """The shim raises on any stray access."""
    shim.install(monkeypatch)
    wild = XYZ.clone()
    wild[::3, 0], wild[1::5], wild[2::7] = torch.nan, torch.inf, -3e38
    for offsets in [[0, 15, 40], *BAD_OFFSETS]:
        for xyz in (XYZ, wild):
            found = op(xyz, offsets)
            assert found.is_floating_point() or ((found >= -1) & (found < 40)).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.farthest_point_sample(XYZ[None], 2), r"xyz must have shape \[N, 3\], not \[1, 40, 3\]"),
        (lambda: ops.farthest_point_sample(XYZ.long(), 2), "xyz must hold floating-point"),
        (lambda: ops.farthest_point_sample(XYZ, -1), "count must be at least 0"),
        (lambda: ops.farthest_point_sample(XYZ, 2, features=XYZ[:3]), "features has 3 rows"),
        (lambda: ops.farthest_point_sample(XYZ, 2, offsets=[40]), r"offsets must have shape \[B \+ 1\]"),
        (lambda: ops.farthest_point_sample(XYZ, 2, offsets=[0.0, 40.0]), "offsets must hold int"),
        (lambda: ops.farthest_point_sample(NAN_XYZ, 2), "xyz must be finite, but row 7"),
        (lambda: ops.farthest_point_sample(XYZ, 2, features=NAN_XYZ), "features must be finite, but row 7"),
        (lambda: ops.farthest_point_sample(XYZ[:1].expand(2**31, 3), 2), "at most 2,147,483,646"),
        (lambda: ops.ball_query(XYZ, NAN_XYZ, 1, 2), "centers must be finite"),
        (lambda: ops.ball_query(XYZ, XYZ.to("meta"), 1, 2), "centers is on meta"),
        (lambda: ops.ball_query(XYZ, XYZ, 1, 2, min_radius=2), "min_radius <= radius"),
        (lambda: ops.ball_query(XYZ, XYZ, np.nan, 2), "min_radius <= radius"),
        (lambda: ops.ball_query(XYZ, XYZ, 1, 0), "max_neighbors must be at least 1"),
        (lambda: ops.ball_query(XYZ, XYZ, 1, 2, offsets=[0, 9, 40]), "2 clouds and center_offsets 1"),
        (lambda: ops.box_iou_bev(BOXES, BOXES[:, :5]), r"b must have shape \[N, 7\]"),
        (lambda: ops.box_iou_3d(BOXES, NAN_BOXES), "b must be finite, but row 3"),
        (lambda: ops.box_query(XYZ, NAN_BOXES, 4), "boxes must be finite"),
        (lambda: ops.points_in_boxes(XYZ, NAN_BOXES), "boxes must be finite"),
        (lambda: ops.nms_bev(BOXES, torch.ones(4), 0.1), r"scores must have shape \[5\]"),
        (lambda: ops.nms_bev(BOXES, torch.ones(5) * torch.nan, 0.1), "scores must not be NaN"),
        (lambda: ops.nms_bev(NAN_BOXES, torch.ones(5), 0.1), "boxes must be finite"),
        (lambda: ops.nms_bev(BOXES, torch.ones(5), -0.1), "threshold is an IoU"),
        (lambda: ops.voxelize(XYZ[:, :2], 1, RANGE), "3 or more"),
        (lambda: ops.voxelize(XYZ, (1, 1, 0), RANGE), "voxel_size must be"),
        (lambda: ops.voxelize(XYZ, 1, RANGE[::-1]), "point_range must be"),
        (lambda: ops.voxelize(XYZ, 1, RANGE[:4]), "point_range must be"),
        (lambda: ops.voxelize(XYZ, 1e-9, RANGE), "Use larger voxels or a smaller range"),
        (lambda: ops.voxelize(XYZ, 1, RANGE, max_points=0), "max_points must be at least 1"),
        (lambda: ops.voxelize(XYZ, 1, RANGE).mean(XYZ[:9]), "40 points were voxelized"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_argument_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
