import numpy as np

from pcdet_lite.structures import NO_TRACK, Boxes, Detections, Scene

TRACKED = Boxes.of(np.ones((3, 7)), ["a", "b", "c"], track_ids=[7, 8, 9])
PLAIN = Boxes.of(np.ones((1, 7)), ["d"])


def test_ids_follow_their_boxes_through_selecting_and_joining():
    assert Boxes.concatenate([TRACKED[np.array([2, 0])], PLAIN]).track_ids.tolist() == [9, 7, NO_TRACK]
    detections = Detections(TRACKED.geometry, np.ones(3), np.zeros(3, int), ("a",), track_ids=TRACKED.track_ids)
    assert Detections.concatenate([detections[1:], Detections.empty(("a",))]).track_ids.tolist() == [8, 9]


def test_boxes_without_ids_gain_none():
    assert Boxes.concatenate([PLAIN, PLAIN])[:1].track_ids is None


def test_boxes_come_back_from_their_arrays_with_or_without_ids():
    assert Boxes.from_arrays(TRACKED.to_arrays() | {"offsets": np.zeros(2)}).track_ids.tolist() == [7, 8, 9]
    assert Boxes.from_arrays(PLAIN.to_arrays()).track_ids is None


def test_a_scene_keeps_its_time_and_pose_when_points_are_taken():
    scene = Scene("a", np.zeros((2, 3)), timestamp=1.5, pose=2 * np.eye(4)).take(np.array([0]))
    assert (scene.timestamp, scene.pose[0, 0]) == (1.5, 2)
