import pytest

from pcdet_lite.data import S3DIS
from pcdet_lite.data.datasets import s3dis
from pcdet_lite.structures import UserError
from tests.labelled import write_room

TWO = "1.5 2 3 10 20 30\n4 5 6 40 50 60\n"


def test_a_room_is_the_union_of_its_objects_and_stairs_are_clutter(tmp_path):
    write_room(tmp_path, "Area_1/office_1", {"stairs_1": "7 8 9 1 2 3", "Floor_1": TWO, "wall_2": "", "._wall_1": "x"})
    write_room(tmp_path, "Area_5/WC_1", {})
    dataset = S3DIS(tmp_path)
    scene = dataset.read("Area_1/office_1")
    assert scene.xyz.tolist() == [[1.5, 2, 3], [4, 5, 6], [7, 8, 9]]
    assert scene.features["green"].tolist() == [20, 50, 2]
    assert [dataset.point_classes[label] for label in scene.point_labels] == ["floor", "floor", "clutter"]
    assert dataset.splits() == {"val": ["Area_5/WC_1"]}
    assert len(dataset.read("Area_5/WC_1")) == 0


@pytest.mark.parametrize("text", ["\ufeff" + TWO.replace("\n", "\r\n\r\n"), TWO.replace(" ", ";").replace(".", ",")])
def test_a_file_saved_another_way_reads_the_same(tmp_path, text):
    write_room(tmp_path, "Area_1/a", {"wall_1": text})
    assert S3DIS(tmp_path).read("Area_1/a").xyz.tolist() == [[1.5, 2, 3], [4, 5, 6]]


def test_a_line_with_a_control_character_is_skipped_with_a_warning(tmp_path, caplog):
    write_room(tmp_path, "Area_5/hallway_6", {"ceiling_1": "0 0 0 185\x10187 182\n" + TWO})
    assert len(S3DIS(tmp_path).read("Area_5/hallway_6")) == 2
    assert "ceiling_1.txt, line 1" in caplog.text


@pytest.mark.parametrize(
    ("objects", "message"),
    [({"lamp_1": TWO}, r"lamp_1\.txt .* 'lamp'"), ({"wall_1": TWO + "1 2 3\n"}, r"wall_1\.txt, line 3: it has 3")],
)
def test_a_wrong_object_file_is_named(tmp_path, objects, message):
    write_room(tmp_path, "Area_1/a", objects)
    with pytest.raises(UserError, match=message):
        S3DIS(tmp_path).read("Area_1/a")


def test_a_room_is_parsed_again_only_when_a_file_changes(tmp_path, monkeypatch):
    write_room(tmp_path, "Area_1/a", {"wall_1": TWO})
    parsed, read_object = [], s3dis.read_object
    monkeypatch.setattr(s3dis, "read_object", lambda path: parsed.append(path) or read_object(path))
    assert [len(S3DIS(tmp_path).read("Area_1/a")) for _ in range(2)] == [2, 2]
    assert len(parsed) == 1
    parsed[0].write_text(TWO * 2)
    assert len(S3DIS(tmp_path).read("Area_1/a")) == 4


def test_a_root_one_level_too_high_is_corrected(tmp_path):
    write_room(tmp_path / "Stanford3dDataset_v1.2", "Area_1/a", {})
    with pytest.raises(UserError, match=r"Set data\.root to .*Stanford3dDataset_v1\.2"):
        S3DIS(tmp_path)
