import numpy as np
import pytest

from pcdet_lite.metrics import score_tracks
from pcdet_lite.structures import NO_TRACK, Boxes, Detections

HERE, THERE = [0, 0, 0, 4, 2, 2, 0], [20, 0, 0, 4, 2, 2, 0]


def tracked(boxes, ids):
    return Detections(
        np.reshape(boxes, (-1, 7)) * 1.0, np.ones(len(ids)), np.zeros(len(ids), int), ("car",), None, np.array(ids, int)
    )


def test_one_switch_halfway_gives_the_scores_of_the_definitions():
    frames = [(Boxes.of([HERE], ["car"], track_ids=[10**17]), tracked([HERE], [3 + step // 5])) for step in range(10)]
    scores = score_tracks([frames], ["car", "bus"]).scores
    expected = {"HOTA": 100 * 0.5**0.5, "DetA": 100, "AssA": 50, "MOTA": 90, "IDF1": 50, "IDSW": 1}
    assert scores == pytest.approx(
        {f"val/{key}{end}": value for key, value in expected.items() for end in ("", "/car")}
    )


def test_ids_count_within_their_sequence_and_misses_and_false_boxes_cost():
    label = Boxes.of([HERE], ["car"], track_ids=[1])
    first, second = (
        [(label, tracked([HERE], [1]))] * 2,
        [(label, tracked([HERE, THERE], [2, 3])), (label, tracked([], []))],
    )
    scores = score_tracks([first, second], ["car"]).scores
    assert (scores["val/IDSW"], scores["val/MOTA"], scores["val/IDF1"]) == (0, 50, 75)


@pytest.mark.parametrize("other", [{"track_ids": [1, NO_TRACK]}, {"track_ids": [1, 2], "ignore": [False, True]}])
def test_a_track_on_a_label_that_does_not_count_costs_nothing(other):
    frames = [(Boxes.of([HERE, THERE], ["car"] * 2, **other), tracked([HERE, THERE], [5, 6]))] * 3
    assert score_tracks([frames], ["car"]).scores["val/HOTA"] == pytest.approx(100)
