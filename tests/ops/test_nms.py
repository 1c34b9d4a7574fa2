import hypothesis.strategies as st
import numpy as np
import pytest
import torch
from hypothesis import given

from pcdet_lite import ops
from pcdet_lite.ops import nms, reference
from tests.ops.devices import on_one_device
from tests.ops.inputs import MAP_ORIGIN, assert_equal, on, random_boxes, seeds


@on_one_device
@given(seeds, st.sampled_from([0, 1, 32, 33, 70]), st.sampled_from([0, 0.1, 0.5]))
def test_nms_keeps_what_the_naive_loop_keeps(device, seed, count, threshold):
    boxes = random_boxes(count, seed, spread=4)
    boxes[::9, 3:5] *= 6
    scores = np.random.default_rng(seed).integers(0, 9, count) / 9  # with ties
    assert_equal(ops.nms_bev(*on(device, boxes, scores), threshold), reference.nms_bev(boxes, scores, threshold))


@pytest.mark.parametrize("origin", [np.zeros(3), MAP_ORIGIN], ids=["local", "map"])
def test_suppression_reaches_across_strips_and_among_far_boxes(device, monkeypatch, origin):
    monkeypatch.setattr(nms, "STRIP", 50)
    boxes, scores = random_boxes(160, spread=6), -np.arange(160.0)
    boxes[::4, :2] += 3e7  # float32 rounds these centres by metres
    expected = reference.nms_bev(boxes, scores, 0.1)
    assert_equal(ops.nms_bev(*on(device, boxes + np.r_[origin, 0, 0, 0, 0], scores), 0.1), expected)


def test_a_suppressed_box_suppresses_nothing(device):
    chain = torch.tensor([[x, 0, 0, 2, 2, 1, 0] for x in (2.0, 1.0, 0.0)], device=device)
    assert ops.nms_bev(chain, torch.tensor([0.7, 0.8, 0.9]), 0.2).tolist() == [2, 0]


def test_an_overlap_equal_to_the_threshold_stays(device):
    nested = torch.tensor([[0.0, 0, 0, 4, 2, 1, 0], [0, 0, 0, 2, 2, 1, 0]], device=device)
    assert ops.nms_bev(nested, torch.ones(2), 0.5).tolist() == [0, 1]
    assert ops.nms_bev(nested, torch.ones(2), 0.499).tolist() == [0]
