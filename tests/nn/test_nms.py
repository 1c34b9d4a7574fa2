import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pcdet_lite.config.instantiate import validate
from pcdet_lite.nn.nms import NMS
from pcdet_lite.structures import Decoded, UserError


@given(seed=st.integers(0, 999), count=st.integers(0, 60), radii=st.sampled_from([None, (2.0, 0.7)]))
def test_circle_suppression_matches_a_greedy_loop(seed, count, radii):
    torch.manual_seed(seed)
    boxes = torch.rand(count, 7) * torch.tensor([12, 3, 1, 3, 3, 1, 3])
    scores, groups = torch.rand(count), torch.randint(2, [count])
    kept = []
    for i in scores.argsort(descending=True).tolist():
        reach = {j: radii[groups[j]] if radii else min(boxes[j, 3:5]) for j in kept if groups[j] == groups[i]}
        if scores[i] >= 0.1 and all(math.dist(boxes[i, :2], boxes[j, :2]) > radius for j, radius in reach.items()):
            kept.append(i)
    found = NMS("circle", 0.0, 100, radii)(Decoded(boxes, scores, torch.arange(count)), groups, 0.1)
    assert found.labels.tolist() == kept


@pytest.mark.parametrize("method", ["rotated", "hulls", "voting", "circle"])
def test_boxes_compete_within_their_group_whatever_their_class(method):
    boxes = torch.tensor([[5.0, 1, 0, 4, 2, 1, 0.3]] * 3)
    found = Decoded(boxes, torch.tensor([0.5, 0.9, 0.7]), torch.arange(3), torch.arange(6.0).view(3, 2))
    kept = NMS(method, 0.1, 10)(found, torch.tensor([0, 0, 1]), 0.0)
    assert kept.labels.tolist() == [1, 2]
    assert kept.velocity.tolist() == [[2, 3], [4, 5]]


def test_radii_are_refused_where_they_would_do_nothing():
    with pytest.raises(UserError, match="radii count only with method=circle"):
        validate(NMS, {"method": "rotated", "iou": 0.2, "max_boxes": 9, "radii": [1.0]}, "suppression")
