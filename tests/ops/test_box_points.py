import hypothesis.strategies as st
import numpy as np
import torch
from hypothesis import given

from pcdet_lite import ops
from pcdet_lite.ops import reference
from tests.ops.devices import on_one_device
from tests.ops.inputs import MAP_ORIGIN, assert_equal, cloud, offsets_of, on, packed_clouds, random_boxes, seeds


@on_one_device
@given(packed_clouds(most=600), seeds, st.data())
def test_owners_match_the_naive_ones_on_ragged_clouds(device, clouds, seed, data):
    xyz, offsets = clouds
    box_offsets = offsets_of([data.draw(st.integers(0, 12)) for _ in offsets[1:]])
    boxes = random_boxes(box_offsets[-1], seed, spread=1)
    found = ops.points_in_boxes(*on(device, xyz, boxes), offsets=offsets, box_offsets=box_offsets)
    assert_equal(found, reference.points_in_boxes(xyz, boxes, offsets, box_offsets))


def test_far_and_huge_boxes_keep_their_points_in_map_coordinates(device):
    boxes = random_boxes(200, spread=15)
    boxes[0, :2], boxes[150:, 3:5] = 1e5, 40
    xyz = np.r_[cloud("random", 3000) * [20, 20, 1], boxes[:, :3]]
    expected = reference.points_in_boxes(xyz, boxes, [0, len(xyz)], [0, 200])
    assert_equal(ops.points_in_boxes(*on(device, xyz + MAP_ORIGIN, boxes + np.r_[MAP_ORIGIN, 0, 0, 0, 0])), expected)


def test_faces_are_inside_and_nan_is_outside(device):
    box = torch.tensor([[1.0, 0, 0, 4, 2, 2, 0]], device=device)
    xyz = [[3, 1, 1], [-1, -1, -1], [3.001, 0, 0], [1, 0, 1.001], [np.nan, 0, 0], [1, 0, np.nan], [1, np.inf, 0]]
    assert ops.points_in_boxes(torch.tensor(xyz, device=device), box).tolist() == [0, 0, -1, -1, -1, -1, -1]


@on_one_device
@given(packed_clouds(most=600), seeds, st.integers(1, 70), st.data())
def test_members_match_the_naive_ones_on_ragged_clouds(device, clouds, seed, most, data):
    xyz, offsets = clouds
    box_offsets = offsets_of([data.draw(st.integers(0, 6)) for _ in offsets[1:]])
    boxes = random_boxes(box_offsets[-1], seed, spread=1)
    found = ops.box_query(*on(device, xyz, boxes), most, offsets=offsets, box_offsets=box_offsets)
    assert_equal(found, reference.box_query(xyz, boxes, most, offsets, box_offsets))


def test_boxes_share_points_and_list_their_corners_but_no_nan(device):
    boxes = torch.tensor([[0.0, 0, 0, 2, 2, 2, 0], [1, 0, 0, 2, 2, 2, 0], [9, 9, 9, 1, 1, 1, 0]], device=device)
    xyz = torch.tensor([[-1, -1, -1], [np.nan, 0, 0], [0.5, 0, 0], [2, 1, 1], [0, 0, np.inf]], device=device)
    assert ops.box_query(xyz, boxes, 3).tolist() == [[0, 2, -1], [2, 3, -1], [-1, -1, -1]]
