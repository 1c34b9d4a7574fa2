import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pcdet_lite.metrics.average_precision import score_boxes
from pcdet_lite.metrics.box_errors import BoxErrors
from pcdet_lite.metrics.box_matches import match_boxes
from pcdet_lite.structures import Boxes, Detections

CLASSES = ("car", "van")
TRUTH = np.array([[10 * index, 0, 0, 4, 2, 1.5, 0] for index in range(8)], float)
LABELS = np.repeat([0, 1], 4)


def costs(boxes, labels, scores, in_3d):
    truth, found = Boxes.of(TRUTH, np.take(CLASSES, LABELS)), Detections(boxes, scores, labels, CLASSES)
    by_kind = BoxErrors.of(match_boxes([truth], [found], CLASSES), in_3d).costs()
    lost = 100 - score_boxes([truth], [found], CLASSES).scores["val/mAP_3d" if in_3d else "val/mAP"]
    return {kind: cost for kind, cost in by_kind.items() if abs(cost) > 1e-9}, lost


@pytest.mark.parametrize("in_3d", [False, True])
@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("centre", [2, 0, 0, 0, 0, 0, 0]),
        ("centre", [0, 1, 0, 0, 0, 0, 0]),
        ("height", [0, 0, 0.9, 0, 0, 0, 0]),
        ("height", [0, 0, 0, 0, 0, 2, 0]),
        ("size", [0, 0, 0, 3, 1, 0, 0]),
        ("heading", [0, 0, 0, 0, 0, 0, 1.4]),
    ],
)
def test_a_box_that_is_spoilt_in_one_way_costs_under_that_kind_alone(kind, change, in_3d):
    boxes = TRUTH.copy()
    boxes[0] += change
    by_kind, lost = costs(boxes, LABELS, np.linspace(0.9, 0.2, 8), in_3d)
    # The best-scored of four cars is wrong: three quarters of the recall, at a precision of three quarters.
    assert lost == pytest.approx(0 if kind == "height" and not in_3d else (100 - 75 * 0.75) / 2)
    assert by_kind == pytest.approx({kind: lost} if lost else {})


@pytest.mark.parametrize(
    ("kind", "rows", "shift", "label", "lost"),
    [
        ("missed", [1, 2, 3], 0, 0, 25 / 2),
        ("false", [0, 0, 1, 2, 3], 500, 0, 20 / 2),
        ("duplicate", [0, 0, 1, 2, 3], 0, 0, 15 / 2),
        ("wrong class", [0, 1, 2, 3], 0, 1, (25 + 20) / 2),
    ],
)
def test_the_other_kinds_cost_what_they_take_from_the_score(kind, rows, shift, label, lost):
    rows = [*rows, 4, 5, 6, 7]
    boxes, labels = TRUTH[rows], LABELS[rows]
    boxes[0, 1], labels[0] = shift, label
    assert costs(boxes, labels, np.linspace(0.9, 0.2, len(rows)), True) == (
        pytest.approx({kind: lost}),
        pytest.approx(lost),
    )


def test_with_no_detection_all_is_missed():
    assert costs(np.zeros((0, 7)), np.zeros(0, int), np.zeros(0), True) == ({"missed": 100}, 100)


@given(st.integers(0, 10_000))
def test_no_kind_costs_less_than_nothing_or_more_than_was_lost(seed):
    rng = np.random.default_rng(seed)
    rows = rng.integers(0, 8, 12)
    boxes = TRUTH[rows] + rng.normal(0, 0.3, (12, 7)) * rng.integers(0, 2, (12, 7))
    by_kind, lost = costs(boxes, np.where(rng.random(12) < 0.2, 0, LABELS[rows]), rng.random(12), True)
    assert all(0 < cost <= lost + 1e-9 for cost in by_kind.values())
