import numpy as np
import pytest

from pcdet_lite.io.labels.point_labels import read_point_labels
from pcdet_lite.structures import UserError
from tests.io.label_files import save


def test_a_label_file_loses_its_instance_ids(tmp_path):
    np.uint32([40, 10 + (7 << 16)]).tofile(tmp_path / "a.LABEL")
    assert read_point_labels(tmp_path / "a.LABEL", 2).ids.tolist() == [40, 10]


@pytest.mark.parametrize("array", [np.int64([3, -1]), np.float32([[3], [-1]])])
def test_an_npy_holds_whole_numbers_of_any_type(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    assert read_point_labels(tmp_path / "a.npy").ids.tolist() == [3, -1]


@pytest.mark.parametrize("array", [[0.5, 1], [np.nan, 1], [2**40, 1], [[1, 2], [3, 4]], ["a", "b"], 3, [1, 2, 3]])
def test_anything_but_one_id_a_point_is_refused(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(UserError, match=r"a\.npy"):
        read_point_labels(tmp_path / "a.npy", 2)


def test_labelclouds_labels_are_named_by_its_classes_file(tmp_path):
    (tmp_path / "segmentation").mkdir()
    np.int8([0, 5]).tofile(tmp_path / "segmentation/a.bin")
    save(tmp_path / "_classes.json", {"classes": [{"name": "unassigned", "id": 0}, {"name": "cart", "id": 5}]})
    labels = read_point_labels(tmp_path / "segmentation/a.bin")
    assert [labels.names[i] for i in labels.ids] == ["unassigned", "cart"]


def test_real_labelcloud_labels_match_their_bytes(real_data):
    path = real_data / "formats/labelcloud/labels/segmentation/exemplary.bin"
    labels = read_point_labels(path, 86357)
    assert labels.ids.tolist() == list(path.read_bytes())
    assert labels.names == {0: "unassigned", 1: "cart", 2: "box"}
