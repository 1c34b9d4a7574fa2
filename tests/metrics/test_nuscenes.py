import json
from dataclasses import replace

import numpy as np
import pytest

from pcdet_lite.data.datasets.nuscenes import NuScenes
from pcdet_lite.io.benchmarks.nuscenes_boxes import NuScenesSample
from pcdet_lite.metrics.nuscenes import NuScenesBenchmark
from pcdet_lite.structures import Detections
from tests.io.nuscenes_files import Drives, poor_detections, quaternion
from tests.metrics.nuscenes_devkit import FRAME_TOLERANCE, RECORDED, SCORE_TOLERANCE, frame_summary

DEVKIT = json.loads(RECORDED.read_text())
FACING_NORTH = NuScenesSample("a", np.array([100, 200, 2, *quaternion(np.pi / 2)]), np.array([100, 200, 0]), None)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return NuScenes(Drives().write(tmp_path_factory.mktemp("data")), cache_dir=tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="module")
def split(dataset):
    frames = dataset.splits()["val"]
    return list(map(dataset.reference, frames)), poor_detections(map(dataset.boxes, frames))


def submitted(folder, found):
    NuScenesBenchmark().write_submission([FACING_NORTH], [found], folder)
    return json.loads((folder / "results_nusc.json").read_text())["results"]["a"]


def test_scores_match_the_devkit(split):
    report = NuScenesBenchmark().score(*split)
    assert report.scores == pytest.approx(DEVKIT["scores"], abs=SCORE_TOLERANCE)
    assert report.notes == []


def test_sweeps_boxes_and_velocities_match_the_devkit(dataset):
    assert DEVKIT["frames"]
    for frame, expected in DEVKIT["frames"].items():
        for key, values in frame_summary(dataset.read(frame)).items():
            assert values == pytest.approx(expected[key], abs=FRAME_TOLERANCE)


def test_a_model_of_few_classes_and_no_velocity_is_told_what_they_cost(split):
    references, found = split
    cars = [replace(part[part.labels == 0], classes=("Car", "tram"), velocity=None) for part in found]
    report = NuScenesBenchmark().score(references, cars)
    assert report.scores["nuscenes/mAP"] == pytest.approx(DEVKIT["scores"]["nuscenes/car/AP"] / 10)
    for note, cause in zip(report.notes, ("passes over tram", "score 0: truck", "no velocity"), strict=True):
        assert cause in note


def test_finding_nothing_scores_zero_and_unlabelled_frames_have_no_score(split):
    nothing = Detections.empty(("car",))
    assert NuScenesBenchmark().score(split[0], [nothing] * len(split[0])).scores["nuscenes/NDS"] == 0
    assert NuScenesBenchmark().score([FACING_NORTH], [nothing]).scores == {}


def test_a_submission_is_in_the_frame_of_the_map_with_width_first(tmp_path):
    box = np.array([[10, 1, -1, 4, 2, 1.5, np.pi / 2]])
    (entry,) = submitted(tmp_path, Detections(box, np.array([0.5]), np.array([0]), ("bus",), np.array([[3.0, 0]])))
    assert entry == {
        "sample_token": "a",
        "translation": pytest.approx([99, 210, 1]),
        "size": [2, 4, 1.5],
        "rotation": pytest.approx([0, 0, 0, 1]),
        "velocity": pytest.approx([0, 3]),
        "detection_name": "bus",
        "detection_score": 0.5,
        "attribute_name": "vehicle.moving",
    }


def test_a_submission_holds_the_best_500_boxes_of_the_ten_classes(tmp_path):
    found = Detections(np.ones((1200, 7)), np.arange(1200.0), np.arange(1200) % 2, ("barrier", "tram"))
    assert [entry["detection_score"] for entry in submitted(tmp_path, found)] == list(range(1198, 198, -2))
    assert submitted(tmp_path, found[:0]) == []
