import itertools

import numpy as np
import pytest
import torch
from hypothesis import given

from pcdet_lite import ops
from pcdet_lite.ops import reference
from tests.ops import polygons
from tests.ops.devices import on_one_device
from tests.ops.inputs import MAP_ORIGIN, on, random_boxes, seeds

BOTH = pytest.mark.parametrize(("iou", "solid"), [(ops.box_iou_bev, False), (ops.box_iou_3d, True)], ids=["bev", "3d"])


@BOTH
@on_one_device
@given(seeds)
def test_iou_matches_shapely_on_random_boxes(device, iou, solid, seed):
    a, b = random_boxes(seed % 23, seed), random_boxes(seed % 19, seed + 1)
    np.testing.assert_allclose(iou(*on(device, a, b)).cpu(), polygons.box_iou(a, b, solid), atol=1e-12)


@pytest.mark.parametrize("solid", [False, True])
@on_one_device
@given(seeds)
def test_the_plain_twin_matches_shapely_and_gives_boxes_that_are_apart_exactly_zero(solid, seed):
    a, b = random_boxes(seed % 23, seed), random_boxes(seed % 19, seed + 1)
    iou, expected = reference.box_iou(a, b, solid).numpy(), polygons.box_iou(a, b, solid)
    np.testing.assert_allclose(iou, expected, atol=1e-12)
    assert not iou[expected == 0].any()


def test_edges_that_coincide_or_touch_give_the_exact_overlap(device):
    """Whole-number rectangles, each described with four headings, and the whole scene turned."""
    x, length, width, quarter = np.array([*itertools.product([0, 1, 2], [2, 4], [2, 4], range(4))], float).T
    along_x, along_y = np.where(quarter % 2, [width, length], [length, width])
    shared_x = np.minimum.outer(x + along_x / 2, x + along_x / 2) - np.maximum.outer(x - along_x / 2, x - along_x / 2)
    shared = shared_x.clip(0) * np.minimum.outer(along_y, along_y)
    expected = shared / (np.add.outer(length * width, length * width) - shared)
    for turn in (0, 1e-9, 0.3):
        ones = np.ones_like(x)
        boxes = np.c_[x * np.cos(turn), x * np.sin(turn), ones, length, width, ones, quarter * np.pi / 2 + turn]
        np.testing.assert_allclose(ops.box_iou_bev(*on(device, boxes, boxes)).cpu(), expected, atol=1e-12)
        np.testing.assert_allclose(reference.box_iou(boxes, boxes), expected, atol=1e-12)


@BOTH
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_box_overlaps_itself_by_exactly_one(device, iou, solid, dtype):
    boxes = on(device, random_boxes(40)).to(dtype)
    assert iou(boxes, boxes).dtype == dtype
    assert iou(boxes, boxes).diag().tolist() == [1] * 40


@BOTH
def test_boxes_with_no_size_overlap_nothing(device, iou, solid):
    boxes = torch.tensor(
        [[0.0, 0, 0, 0, 0, 0, 0], [0, 0, 0, 0, 2, 2, 1], [0, 0, 0, -2, -2, 2, 0], [0, 0, 0, 2, 2, 2, 0]]
    )
    assert not iou(*on(device, boxes[:3], boxes)).any()
    assert not iou(*on(device, boxes, boxes[:3])).any()


@BOTH
def test_map_coordinates_lose_no_detail(device, iou, solid):
    boxes = random_boxes(30)
    far = on(device, boxes + np.r_[MAP_ORIGIN, 0, 0, 0, 0])
    np.testing.assert_allclose(iou(far, far).cpu(), polygons.box_iou(boxes, boxes, solid), atol=1e-8)
