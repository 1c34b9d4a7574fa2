import hypothesis.strategies as st
import numpy as np
import pytest
import torch
from hypothesis import given

from pcdet_lite import ops
from pcdet_lite.ops import reference
from tests.ops.devices import on_one_device
from tests.ops.inputs import MAP_ORIGIN, assert_equal, cloud, kitti_scan, on, packed_clouds

SIZE, RANGE = (0.5, 0.25, 1), (-2, -1, -1, 2, 1.5, 2)


def assert_naive(voxels, points, *settings):
    members, dropped_points, dropped_voxels = reference.voxelize(points, *settings)
    point_voxel = np.full(len(points), -1)
    for voxel, rows in enumerate(members.values()):
        point_voxel[rows] = voxel
    assert_equal(voxels.coords, np.reshape([*members], (-1, 4)))
    assert_equal(voxels.counts, [len(rows) for rows in members.values()])
    assert_equal(voxels.point_voxel, point_voxel)
    assert (voxels.dropped_points, voxels.dropped_voxels) == (dropped_points, dropped_voxels)


@pytest.mark.parametrize("caps", [(None, None), (2, None), (None, 7), (1, 20)], ids=str)
@on_one_device
@given(packed_clouds(), st.sampled_from([np.float32, np.float64]))
def test_voxels_match_the_naive_ones_on_ragged_clouds(device, caps, clouds, dtype):
    points, offsets = np.c_[clouds[0], clouds[0]].astype(dtype), clouds[1]
    voxels = ops.voxelize(on(device, points), SIZE, RANGE, offsets=offsets, max_points=caps[0], max_voxels=caps[1])
    assert_naive(voxels, points, SIZE, RANGE, offsets, *caps)


@on_one_device
@given(packed_clouds(), st.sampled_from([1, 4, 19]))
def test_mean_and_max_and_their_gradients_match_a_loop_over_voxels(device, clouds, channels):
    (xyz, offsets), random = clouds, torch.Generator().manual_seed(0)
    xyz[:1] = 0  # at least one voxel, unless there is no point
    voxels = ops.voxelize(on(device, xyz), 1, RANGE, offsets=offsets, max_points=5)
    members = reference.voxelize(xyz, [1] * 3, RANGE, offsets, 5)[0].values()
    values = torch.randn(len(xyz), channels, generator=random).to(device).requires_grad_()
    weights = torch.randn(len(members), channels, generator=random).to(device)
    for pool, reduce in ((voxels.mean, torch.mean), (voxels.max, torch.amax)):
        found, expected = pool(values), torch.cat([values[:0], *(reduce(values[rows], 0, True) for rows in members)])
        torch.testing.assert_close(found, expected)
        torch.testing.assert_close(*(torch.autograd.grad(y, values, weights) for y in (found, expected)))


@pytest.mark.parametrize(
    "points", [np.zeros((0, 3)), np.full((5, 3), 99.0), np.full((5, 3), np.nan)], ids=["empty", "far", "nan"]
)
def test_a_scan_with_no_point_in_range_gives_no_voxels(device, points):
    points = on(device, points).requires_grad_()
    voxels = ops.voxelize(points, SIZE, RANGE, max_points=3, max_voxels=3)
    assert voxels.coords.shape == (0, 4)
    assert voxels.point_voxel.tolist() == [-1] * len(points)
    for pool in (voxels.mean, voxels.max):
        assert pool(points).shape == (0, 3)
        assert_equal(torch.autograd.grad(pool(points).sum(), points)[0], np.zeros(points.shape))


def test_no_voxel_vanishes_unless_capped_and_then_the_loss_is_reported(device):
    points = torch.tensor([[x, 0.5, 0.5] for x in (0.5, 1.5, 2.5, 3.5, 4.5, 4.5)], device=device)
    whole, capped = (ops.voxelize(points, 1, (0, 0, 0, 5, 1, 1), max_voxels=cap) for cap in (None, 3))
    assert (len(whole.coords), whole.dropped_voxels, whole.dropped_points) == (5, 0, 0)
    assert (len(capped.coords), capped.dropped_voxels, capped.dropped_points) == (3, 2, 3)


def test_the_lower_faces_are_inside_and_the_upper_ones_are_not(device):
    low, high = np.float32([[0, -40, -3], [70.4, 40, 1]])
    points = np.r_[[low, np.nextafter(high, low)], np.where(np.eye(3), high, low), [[np.inf, 0, 0], [1, 0, np.nan]]]
    voxels = ops.voxelize(on(device, points.astype(np.float32)), (0.05, 0.05, 0.1), (0, -40, -3, 70.4, 40, 1))
    assert voxels.grid == (40, 1600, 1408)
    assert voxels.coords.tolist() == [[0, 0, 0, 0], [0, 39, 1599, 1407]]
    assert voxels.point_voxel.tolist() == [0, 1, -1, -1, -1, -1, -1]


@pytest.mark.parametrize(("length", "size", "cells"), [(0.3, 0.1, 3), (2.1, 0.3, 7), (10, 3, 4), (1, 1000, 1)])
def test_the_grid_covers_the_range_with_no_cell_lost_or_added_by_rounding(length, size, cells):
    voxels = ops.voxelize(torch.full((1, 3), length * 0.999), size, (0, 0, 0, length, length, length))
    assert voxels.grid == (cells,) * 3
    assert voxels.coords.tolist() == [[0, *[cells - 1] * 3]]


def test_a_grid_of_more_cells_than_64_bits_can_count_works_in_map_coordinates(device):
    points = np.tile(cloud("random", 1100) * 300 + MAP_ORIGIN, (2, 1))
    settings = ([0.001] * 3, [*(MAP_ORIGIN - 4000), *(MAP_ORIGIN + 4000)])
    voxels = ops.voxelize(on(device, points), *settings)
    assert voxels.grid == (8_000_000,) * 3
    assert_naive(voxels, points, *settings, [0, 2200])


def test_a_real_scan_gives_the_naive_voxels(real_data):
    points, settings = kitti_scan(real_data)[:30_000], ((0.05, 0.05, 0.1), (0, -40, -3, 70.4, 40, 1))
    assert_naive(ops.voxelize(points, *settings), points, *settings, [0, len(points)])
