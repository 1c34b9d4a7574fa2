from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pcdet_lite import ops
from pcdet_lite.metrics import matching
from pcdet_lite.metrics.average_precision import score_boxes
from pcdet_lite.metrics.report import lower_is_better
from pcdet_lite.structures import Boxes, Detections

CLASSES = ("car", "cart")


def boxes_at(xs, length=4):
    return np.array([[x, 0, 0, length, 2, 1.5, 0] for x in xs], float).reshape(-1, 7)


def cars(xs, scores):
    return Detections(boxes_at(xs), np.array(scores, float), np.zeros(len(xs), int), CLASSES)


def test_ap_is_the_area_under_the_precision_envelope():
    truth = Boxes.of(boxes_at([0, 10, 20, 30]), ["car"] * 4)
    # A hit, its duplicate, a hit at IoU 0.6 and a hit: precisions 1, 3/4 and 3/4 at recalls 1/4, 2/4 and 3/4.
    report = score_boxes([truth], [cars([0, 0.1, 11, 20], [0.9, 0.8, 0.7, 0.6])], CLASSES, prefix="test")
    assert (report.scores["test/mAP"], report.scores["test/AP/car"]) == (62.5, 62.5)
    assert report.tables[0].rows[0] == ["car", 4, 0, 4, 62.5, 37.5, 75]
    assert report.curves["car"].tolist() == [[0, 1], [0.25, 1], [0.5, 0.75], [0.75, 0.75]]
    assert "leaves out cart" in report.notes[0]


@pytest.mark.parametrize("offset", [0, 5e6])
def test_truth_scored_against_itself_gives_exactly_100_also_in_map_coordinates(offset):
    geometry = np.array([[offset + 0.3 * i, offset, 0, 0.2, 0.1, 1, i] for i in range(7)])
    labels = np.arange(7) % 2
    truth = Boxes.of(geometry, np.array(CLASSES)[labels])
    assert score_boxes([truth], [Detections(geometry, np.ones(7), labels, CLASSES)], CLASSES).scores["val/mAP"] == 100


@pytest.mark.parametrize(("x", "expected"), [(20, 100), (28, 100), (31.5, 50)])
def test_a_detection_that_lies_on_an_ignored_box_of_any_name_counts_nothing(x, expected):
    truth = Boxes.of([*boxes_at([0]), *boxes_at([20], length=20)], ["car", "train"], ignore=[False, True])
    assert score_boxes([truth], [cars([x, 0], [0.9, 0.8])], CLASSES).scores["val/mAP"] == expected


def test_tied_scores_give_the_same_ap_in_any_order_of_frames():
    truth, found = [Boxes.of(boxes_at([0]), ["car"]), Boxes.of()], [cars([0], [1]), cars([0], [1])]
    assert score_boxes(truth, found, CLASSES).scores["val/mAP"] == 50
    assert score_boxes(truth[::-1], found[::-1], CLASSES).scores["val/mAP"] == 50


def test_no_object_scores_zero_with_a_note_and_no_detection_scores_zero():
    for truth, found in (([], []), ([Boxes.of()], [cars([0], [1])])):
        report = score_boxes(truth, found, CLASSES)
        assert report.scores == {"val/mAP": 0, "val/mAP_3d": 0}
        assert "no object of car, cart" in report.notes[0]
    assert score_boxes([Boxes.of(boxes_at([0]), ["car"])], [cars([], [])], CLASSES).scores["val/AP/car"] == 0


@given(seed=st.integers(0, 10_000))
def test_ap_matches_a_naive_loop_on_crowded_frames(seed):
    rng = np.random.default_rng(seed)
    truth = [rng.uniform(0, 8, rng.integers(1, 5)) for _ in range(3)]
    found = [cars(rng.uniform(0, 8, count), rng.random(count)) for count in rng.integers(0, 7, 3)]
    free, hits = [list(xs) for xs in truth], []
    ranked = [
        (score, i, x) for i, part in enumerate(found) for score, x in zip(part.scores, part.boxes[:, 0], strict=True)
    ]
    for _, frame, x in sorted(ranked, reverse=True):
        nearest = min(free[frame], key=lambda other, x=x: abs(other - x), default=np.inf)
        hits.append(abs(nearest - x) <= 4 / 3)  # where two boxes of 4 m have IoU 0.5
        if hits[-1]:
            free[frame].remove(nearest)
    precision = np.cumsum(hits) / np.arange(1, len(hits) + 1)
    expected = 100 * sum(precision[i:].max() for i in np.flatnonzero(hits)) / sum(map(len, truth))
    report = score_boxes([Boxes.of(boxes_at(xs), ["car"] * len(xs)) for xs in truth], found, CLASSES)
    assert report.scores["val/mAP"] == pytest.approx(expected)


def test_the_best_threshold_is_the_score_at_which_f1_peaks():
    gt_boxes = Boxes.of(boxes_at([0, 10, 20, 30]), ["car"] * 4)
    # Hit, miss, hit, miss, miss, hit: F1 is 2/5, 2/6, 4/7, 4/8, 4/9 and 6/10. One more miss makes the last 6/11.
    for xs, threshold, f1 in (([0, 50, 10, 60, 70, 20], 0.4, 60), ([0, 50, 10, 60, 70, 80, 20], 0.7, 400 / 7)):
        report = score_boxes([gt_boxes], [cars(xs, [0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3][: len(xs)])], CLASSES)
        assert report.thresholds == {"car": threshold}
        assert (report.scores["val/threshold/car"], report.scores["val/F1/car"]) == (threshold, pytest.approx(f1))
    assert score_boxes([gt_boxes], [cars([50], [0.9])], CLASSES).thresholds == {}


def test_a_lifted_box_costs_3d_ap_only_and_the_errors_are_means_over_the_hits():
    gt_boxes, detections = Boxes.of(boxes_at([0, 10]), ["car"] * 2), cars([0.3, 10, 50], [0.9, 0.8, 0.7])
    detections.boxes[0, 3] += 0.6
    detections.boxes[1, [2, 6]] += 0.6, 2 * np.pi - 0.1  # 0.9 of its 1.5 m overlap: IoU 0.43 at most
    scores = score_boxes([gt_boxes], [detections], CLASSES).scores
    assert (scores["val/mAP"], scores["val/mAP_3d"], scores["val/AP_3d/car"]) == (100, 50, 50)
    errors = [f"val/error/{name}/car" for name in ("center", "size", "heading")]
    assert [scores[key] for key in errors] == pytest.approx([0.45, 0.1, 0.05])
    assert [key for key in scores if lower_is_better(key)] == errors


@given(seed=st.integers(0, 10_000))
def test_a_frame_that_is_cut_into_blocks_gives_the_pairs_of_the_whole_matrix(seed):
    rng = np.random.default_rng(seed)
    a, b = (rng.uniform([0, 0, 0, 0.2, 0.2, 1, -3], [40, 40, 0, 6, 3, 1, 3], (n, 7)) for n in rng.integers(1, 60, 2))
    a[0, 3], b[: len(b) // 2] = 50, b[0]  # a train, and a heap of equal boxes
    with mock.patch.object(matching, "BLOCK_PAIRS", 16):
        pairs = matching.overlapping_pairs([a], [b])
    assert sorted(np.column_stack(pairs[:2]).tolist()) == np.argwhere(np.asarray(ops.box_iou_bev(a, b))).tolist()


def test_the_pairs_that_are_measured_grow_with_the_boxes_and_not_with_their_square():
    def measured(count):
        boxes, iou = boxes_at(5 * np.arange(count)), mock.Mock(side_effect=ops.box_iou_bev)
        assert len(matching.overlapping_pairs([boxes], [boxes], iou).gt) == count
        return sum(len(call.args[0]) * len(call.args[1]) for call in iou.call_args_list)

    assert measured(8000) < 5 * measured(2000)
