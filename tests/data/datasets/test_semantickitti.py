import numpy as np
import pytest

from pcdet_lite.data import SemanticKitti
from pcdet_lite.data.settings import Splits
from pcdet_lite.data.splits import resolve_splits
from pcdet_lite.structures import UserError
from tests.labelled import write_scan, write_semantickitti, yard


@pytest.mark.parametrize("below", ["", "dataset", "dataset/sequences"])
def test_sequences_are_split_as_the_benchmark_does(tmp_path, below):
    write_semantickitti(tmp_path / "dataset")
    (tmp_path / "dataset/sequences/00/velodyne/._000000.bin").write_bytes(b"x")
    dataset = SemanticKitti(tmp_path / below)
    assert resolve_splits(dataset, Splits()) == {
        "train": ["00/000000", "00/000001", "00/000002", "03/000000"],
        "val": ["08/000000"],
        "test": ["11/000000"],
    }
    assert dataset.read("11/000000").point_labels is None


def test_ids_are_merged_into_the_benchmarks_classes_without_their_instances(tmp_path):
    write_scan(tmp_path, "00/000000", yard("", 7), [10 + (7 << 16), 252, 60, 13, 81, 0, 99])
    dataset = SemanticKitti(tmp_path)
    names = np.array([*dataset.point_classes, "none"])[dataset.read("00/000000").point_labels]
    assert names.tolist() == ["car", "car", "road", "other-vehicle", "traffic-sign", "none", "none"]
    assert dataset.point_class_ids == (10, 11, 15, 18, 20, 30, 31, 32, 40, 44, 48, 49, 50, 51, 70, 71, 72, 80, 81)


@pytest.mark.parametrize(
    ("ids", "problem"), [([40, 40], "2 labels, but its scan has 3"), ([40, 65, 2], "lacks: 2, 65")]
)
def test_a_wrong_label_file_is_named(tmp_path, ids, problem):
    write_scan(tmp_path, "00/000004", yard("", 3), ids)
    with pytest.raises(UserError, match=rf"000004\.label.*{problem}"):
        SemanticKitti(tmp_path).read("00/000004")


def test_a_folder_without_scans_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"no sequences/\*/velodyne"):
        SemanticKitti(tmp_path)


def test_the_road_of_a_real_scan_lies_below_the_sensor(real_data):
    dataset = SemanticKitti(real_data / "semantickitti")
    scene = dataset.read("00/000000")
    road = scene.xyz[scene.point_labels == dataset.point_classes.index("road")]
    assert np.median(road[:, 2]) == pytest.approx(-1.73, abs=0.1)  # the height of KITTI's lidar
