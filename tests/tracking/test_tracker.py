from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pcdet_lite.data import Folder
from pcdet_lite.metrics import score_tracks
from pcdet_lite.structures import Detections, UserError
from pcdet_lite.tracking import Tracker


def cars(*places, score=0.9, scale=1.0, velocity=None, label=0):
    boxes = np.array([[x, y, 0, 4, 2, 1.5, 0] for x, y in places]).reshape(-1, 7) * [*[scale] * 6, 1]
    velocity = None if velocity is None else np.array(velocity, float)
    return Detections(boxes, np.full(len(boxes), score), np.full(len(boxes), label), ("car", "van"), velocity)


def ids_by_y(tracked):
    return tracked.track_ids[np.argsort(tracked.boxes[:, 1])].tolist()


@given(st.sampled_from([0.02, 1, 10, 1000]), st.sampled_from([2, 5, 10, 20]), st.integers(0, 100))
def test_passing_objects_keep_their_ids_at_any_size_and_rate(scale, rate, seed):
    tracker, rng, seen = Tracker(), np.random.default_rng(seed), set()
    for step in range(3 * rate):
        time = step / rate
        places = np.array([(8 * time - 12, -2), (12 - 8 * time, 2), (0, 7)]) + rng.normal(0, 0.05, (3, 2))
        tracked = tracker.update(cars(*rng.permutation(places), scale=scale), time)
        seen.add(tuple(ids_by_y(tracked)))
    assert len(seen) == 1
    assert sorted(*seen) == [1, 2, 3]
    assert tracked.velocity[np.argsort(tracked.boxes[:, 1]), 0] / scale == pytest.approx([8, -8, 0], abs=1)


def test_a_track_is_reported_from_its_first_strong_box_and_weak_ones_keep_it():
    tracker = Tracker(score_threshold=0.5)
    scores = [0.2, 0.4, 0.5, *[0.1] * 50]
    assert [tracker.update(cars((0, 0), score=s), i / 10).track_ids.tolist() for i, s in enumerate(scores)] == [
        *[[]] * 2,
        *[[1]] * 51,
    ]


def test_each_class_has_its_threshold_and_its_own_tracks():
    tracker = Tracker([0.5, 0.95])
    assert tracker.update(cars((0, 0)), 0).track_ids.tolist() == [1]
    assert len(tracker.update(cars((0, 0), label=1), 0.1)) == 0
    assert tracker.update(cars((0, 0), label=1, score=0.95), 0.2).track_ids.tolist() == [2]


@pytest.mark.parametrize(("gap", "expected"), [(1.0, 1), (60.0, 2), (-60.0, 2), (0.0, 1), (-0.1, 1)])
def test_a_track_outlives_a_short_gap_or_a_wrong_stamp_but_not_a_long_gap(gap, expected):
    tracker = Tracker()
    for step in range(5):
        tracker.update(cars((0, 0)), 1.7e9 + step / 10)
    assert tracker.update(cars((0.3, 0)), 1.7e9 + 0.4 + gap).track_ids.tolist() == [expected]


def test_the_models_velocities_tell_a_convoy_apart_that_moves_by_its_own_spacing():
    def first_id(velocity):
        tracker = Tracker()
        tracker.update(cars((0, 0), (10, 0), velocity=velocity), 0, np.eye(4))
        tracked = tracker.update(cars((10, 0), (20, 0), velocity=velocity), 0.5, np.eye(4))
        return tracked.track_ids[tracked.boxes[:, 0].argmin()]

    assert (first_id([[20, 0], [20, 0]]), first_id([[0, 0], [0, 0]])) == (1, 2)


def test_poses_keep_parked_cars_through_sharp_turns_and_boxes_stay_in_the_scans_frame():
    tracker, parked = Tracker(), np.array([20 + 0j, 20j, -20 + 0j]) + (5e5 + 5e6j)
    for step in range(8):
        yaw, place = step**2 * 0.4, 5e5 + 5e6j + step
        local = (parked - place) * np.exp(-1j * yaw)
        detections = cars(*zip(local.real, local.imag, strict=True))
        detections.boxes[:, 6] = -yaw
        pose = np.eye(4)
        pose[:2] = [[np.cos(yaw), -np.sin(yaw), 0, place.real], [np.sin(yaw), np.cos(yaw), 0, place.imag]]
        tracked = tracker.update(detections, step / 10, pose)
        assert tracked.track_ids.tolist() == [1, 2, 3]
        assert tracked.boxes[:, :6] == pytest.approx(detections.boxes[:, :6], abs=1e-6)
        assert np.exp(1j * tracked.boxes[:, 6]) == pytest.approx(np.exp(-1j * yaw))


def test_a_crowd_keeps_its_ids():
    tracker, places = Tracker(), np.mgrid[0:200:8, 0:100:5].reshape(2, -1).T
    for step in range(4):
        order = np.random.default_rng(step).permutation(500) if step else np.arange(500)
        assert tracker.update(cars(*np.add(places, [step, 0])[order]), step / 10).track_ids.tolist() == list(order + 1)


def test_empty_scans_and_broken_boxes_give_no_track_and_leave_the_input_alone():
    tracker, broken = Tracker(), cars((np.nan, 0), (5, 5), (9, 9))
    broken.boxes[1, 3] = 0
    before = broken.boxes.copy()
    assert tracker.update(cars(), 0).track_ids.shape == (0,)
    assert tracker.update(broken, 0.1).boxes[:, 0].tolist() == [9]
    np.testing.assert_array_equal(broken.boxes, before)
    with pytest.raises(UserError, match="4 × 4"):
        tracker.update(cars(), 0.2, np.eye(3))


def test_the_true_boxes_of_a_real_drive_are_tracked(real_data):
    drive, tracker, frames = Folder(real_data / "lyft_scene"), Tracker(), []
    for frame, moment in zip(drive.frames(), drive.moments(drive.frames(), None), strict=True):
        boxes = drive.boxes(frame)
        boxes = boxes[boxes.names == "car"]
        detections = replace(cars(*boxes.geometry[:, :2]), boxes=boxes.geometry)
        frames.append((boxes, tracker.update(detections, moment.time)))
    assert score_tracks([frames], ["car"]).scores["val/HOTA"] >= 90
