import json
import tarfile

import numpy as np
import pytest

from pcdet_lite.data.datasets.kitti import Kitti
from pcdet_lite.metrics.average_precision import score_boxes
from pcdet_lite.metrics.kitti import KittiBenchmark
from pcdet_lite.structures import Detections, UserError
from tests.io.kitti_files import label_line, write_frame, write_kitti
from tests.metrics import naive_kitti


def references(root):
    kitti = Kitti(root)
    return [kitti.reference(frame) for frame in kitti.frames()]


def perfect(boxes, classes=("Car", "Pedestrian")):
    return [Detections(part, np.array([0.9, 0.8, 0.7]), np.array([0, 0, 1]), classes) for part in boxes]


def crowded_frame(rng):
    """Labels that overlap each other, with several poor detections each, some of another class and with tied scores."""
    names = ["Car", "Van", "Pedestrian", "Person_sitting", "DontCare"]
    labels, results = [], []
    for name in rng.choice(names, rng.integers(0, 16), p=[0.5, 0.1, 0.25, 0.05, 0.1]):
        left, top, height = rng.uniform(0, 60), rng.uniform(0, 10), rng.choice([24, 25, 30, 40, 60, 60, 60])
        state = [rng.choice([0, 0, 0, 0.15, 0.3, 0.6]), rng.choice([0, 0, 0, 0, 1, 2, 3]), rng.uniform(-3, 3)]
        place = [rng.uniform(0, 5), 1.6, rng.uniform(10, 14), rng.uniform(0.2, 0.9)]
        values = np.array([*state, left, round(top), left + 60, round(top) + height, 1.5, 1.8, 4, *place])
        labels.append((name, *values.tolist(), 0))
        for _ in range(rng.integers(0, 3)):
            noisy = values + rng.normal(0, [0, 0, 0.7, 3, 2, 3, 2, *[0.1] * 7])
            guess = name if name in ("Car", "Pedestrian") and rng.random() < 0.9 else rng.choice(["Car", "Pedestrian"])
            results.append((guess, *noisy.tolist(), round(rng.random(), 2)))
    return labels, results


def test_scores_match_a_naive_transcription_of_the_protocol(tmp_path):
    rng = np.random.default_rng(0)
    frames = [crowded_frame(rng) for _ in range(24)]
    for index, frame in enumerate(frames):
        for folder, objects, fields in zip(("training/label_2", "results"), frame, (15, 16), strict=True):
            (tmp_path / folder).mkdir(parents=True, exist_ok=True)
            text = "".join(" ".join(map(str, obj[:fields])) + "\n" for obj in objects)
            (tmp_path / folder / f"{index:06}.txt").write_text(text)

    expected = {}
    for name, strict, loose in (("Car", 0.7, 0.5), ("Pedestrian", 0.5, 0.25)):
        for metric in ("bbox", "aos", "bev", "3d", "bev_loose", "3d_loose"):
            space, least = metric.replace("aos", "bbox").removesuffix("_loose"), loose if "loose" in metric else strict
            for level in naive_kitti.LIMITS:
                for grid, value in naive_kitti.average_precision(
                    frames, name, level, space, least, metric == "aos"
                ).items():
                    expected[f"kitti/{name}/{metric}/{level}/{grid}"] = value
    report = KittiBenchmark().score_results(references(tmp_path), tmp_path / "results")
    assert min(expected.values()) > 0
    assert report.scores == pytest.approx(expected, abs=1e-9)


def test_scores_match_the_published_ones_of_point_gnn(real_data, tmp_path):
    with tarfile.open(real_data / "kitti_ap/pointgnn_val.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    kitti = Kitti(tmp_path)
    report = KittiBenchmark().score_results(list(map(kitti.reference, kitti.splits()["val"])), tmp_path / "results")
    for metric, grids in json.loads((real_data / "kitti_ap/expected.json").read_text())["Car"].items():
        for grid, levels in grids.items():
            for level, value in levels.items():
                assert report.scores[f"kitti/Car/{metric}/{level}/{grid}"] == pytest.approx(value, abs=0.01)


def test_perfect_boxes_score_100_given_enough_objects(tmp_path):
    found = perfect(write_kitti(tmp_path, frames=21, ground_points=0))
    report = KittiBenchmark().score(references(tmp_path), found)
    for metric in ("bev", "3d"):
        assert report.scores[f"kitti/Car/{metric}/moderate/R40"] == 100
    assert report.tables[1].rows[0] == ["Car", "42 / 0", "42 / 0", "42 / 0"]
    assert not any("Car" in note for note in report.notes)


def test_two_perfect_frames_get_an_exact_map_and_the_reason_for_their_low_kitti_score(tmp_path):
    found = perfect(write_kitti(tmp_path, frames=2))
    report = KittiBenchmark().score(references(tmp_path), found)
    assert report.scores["kitti/Car/3d/moderate/R40"] == pytest.approx(100 * 3 / 40)
    assert "7.5 on moderate (4 objects)" in report.notes[0]
    truth = [Kitti(tmp_path).boxes(frame) for frame in ("000000", "000001")]
    assert score_boxes(truth, found, ["Car", "Pedestrian"]).scores["val/mAP"] == 100


def test_labels_without_image_boxes_get_a_map_and_the_reason_for_their_kitti_score_of_zero(tmp_path):
    box = [10, 0, -1, 4, 2, 1.5, 0.5]
    write_frame(tmp_path, "a", [], label_line("Car", box, image_box="0 0 0 0"))
    found = [Detections(np.array([box]), np.ones(1), np.zeros(1, int), ("Car",))]
    report = KittiBenchmark().score(references(tmp_path), found)
    assert set(report.scores.values()) == {0}
    assert report.tables[1].rows == [["Car", "0 / 1", "0 / 1", "0 / 1"]]
    assert "ignores 1 of the 1 Car labels" in report.notes[0]
    assert score_boxes([Kitti(tmp_path).boxes("a")], found, ["Car"]).scores["val/mAP"] == 100


def test_class_names_match_in_any_case_and_others_are_passed_over_with_a_note(tmp_path):
    found = perfect(write_kitti(tmp_path, frames=2), classes=("CAR", "person"))
    report = KittiBenchmark().score(references(tmp_path), found)
    assert {key.split("/")[1] for key in report.scores} == {"Car"}
    assert report.scores["kitti/Car/bev/easy/R40"] == pytest.approx(7.5)
    assert "passes over person" in report.notes[0]


def test_finding_nothing_scores_zero(tmp_path):
    write_kitti(tmp_path, frames=1)
    assert set(KittiBenchmark().score(references(tmp_path), [Detections.empty(("Car",))]).scores.values()) == {0}


def test_a_submission_scores_as_its_detections_do_and_a_missing_file_is_refused(tmp_path):
    found = [*perfect(write_kitti(tmp_path, frames=3))[:2], Detections.empty(("Car", "Pedestrian"))]
    benchmark, frames, folder = KittiBenchmark(), references(tmp_path), tmp_path / "submission"
    benchmark.write_submission(frames, found, folder)
    assert benchmark.score_results(frames, folder).scores == pytest.approx(benchmark.score(frames, found).scores)
    (folder / "000002.txt").unlink()
    with pytest.raises(UserError, match=r"1 of the split's 3 frames, such as 000002\.txt"):
        benchmark.score_results(frames, folder)
