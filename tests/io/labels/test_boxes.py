import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from pcdet_lite.io import read_points
from pcdet_lite.io.files import limits
from pcdet_lite.io.labels import read_boxes, read_label_file
from pcdet_lite.io.labels.box_text import write_boxes
from pcdet_lite.io.labels.convention import BoxConvention
from pcdet_lite.io.labels.labelcloud import write_labelcloud
from pcdet_lite.io.labels.sustechpoints import write_sustechpoints
from pcdet_lite.structures import Detections, UserError
from tests.io.label_files import datumaro, labelcloud, save, sustechpoints

BOX = [1, 2, 3, 4, 2, 1.5, 0.5]
KITTI_LINE = "road sign 0 0 0 0 0 0 0 1.5 2 4 1 2 3 0.5\n"

WRITERS = {"txt": write_boxes, "labelcloud": write_labelcloud, "sustechpoints": write_sustechpoints}


def assert_the_box(boxes):
    assert boxes.names.tolist() == ["road sign"] and boxes.geometry.dtype == np.float64
    assert_allclose(boxes.geometry, [BOX], atol=1e-9)


@pytest.mark.parametrize(
    "text",
    [
        "1 2 3 4 2 1.5 0.5 road sign",
        "\ufeff1  2 3 4 2 1.5 0.5 road sign 0.93\r\n\r\n",
        "1\t2\t3\t4\t2\t1.5\t0.5\troad sign\t1e-3\n",
        "x,y,z,l,w,h,yaw,class\n1, 2, 3, 4, 2, 1.5, 0.5, road sign,\n,,,,,,,\n",
        "Frame 12\nX;Y;Z;Length;Width;Height;Heading;Name\n1;2;3;4;2;1,5;0,5;road sign\n",
        "id,class,x,y,z,w,l,h,yaw,note\n7,road\xa0sign,1,2,3,2,4,1.5,0.5,checked\n",
        '# checked\n1 2 3 4 2 1.5 0.5 "road sign"\n',
        '"1","2","3","4","2","1.5","0.5","road sign","0.9"\n',
    ],
)
def test_box_lines_read_the_same_however_they_were_saved(tmp_path, text):
    assert_the_box(read_boxes(save(tmp_path / "a.TXT", text)))


@pytest.mark.parametrize(
    ("endings", "names"),
    [
        (["Type 2", "20 ft container"], ["Type 2", "20 ft container"]),
        (["Type 2 0.5", "car 1"], ["Type 2", "car"]),
        (["3", "2.000e+00", "0 0.75"], ["3", "2", "0"]),
    ],
)
def test_numbers_in_a_class_name_are_told_from_a_score(tmp_path, endings, names):
    path = save(tmp_path / "a.txt", "".join(f"1 2 3 4 2 1.5 0.5 {ending}\n" for ending in endings))
    assert read_boxes(path).names.tolist() == names


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 2 3 4 2 1.5 0.5", "is not `x y z"),
        ("1 2 3 4 2 1.5 car", "is not `x y z"),
        ("car 1 2 3 4 2 1.5 0.5", "is not `x y z"),
        ("1 2 3 4 2 1.5 0.5 0.93", "no class name"),
        ("1 2 3 4 2 1.5 0.5 0.1 0.0 car", "no class name"),
        ("1 2 3 4 0 1.5 0.5 car", "sizes above 0"),
        ("1 2 3 -4 2 1.5 0.5 car", "sizes above 0"),
        ("1 nan 3 4 2 1.5 0.5 car", "finite"),
        ("1 2 3 4 2 inf 0.5 car", "finite"),
        ("x y z w l h angle class", "another order"),
        ("1,2,3,4,2,1.5,0.5,car,checked", "no class name"),
        ("nothing here", "no box"),
        (KITTI_LINE, "KITTI line"),
    ],
)
def test_a_bad_box_line_is_refused_by_file_and_line(tmp_path, line, message):
    with pytest.raises(UserError, match=rf"a\.txt, line 2: .*{message}"):
        read_boxes(save(tmp_path / "a.txt", f"\n{line}\n"))


@pytest.mark.parametrize("text", ["", "\n \n", "x y z l w h yaw class\n"])
def test_an_empty_file_is_a_frame_with_no_object(tmp_path, text):
    assert read_boxes(save(tmp_path / "a.txt", text)).geometry.shape == (0, 7)


@pytest.mark.parametrize(
    ("override", "line"),
    [
        ("data.box_origin=bottom", "1 2 2.25 4 2 1.5 0.5"),
        ("data.yaw_unit=degrees", "1 2 3 4 2 1.5 28.64788975654116"),
        ("data.swap_sides=true", "1 2 3 2 4 1.5 0.5"),
        ("data.yaw_clockwise=true", "1 2 3 4 2 1.5 -0.5"),
    ],
)
def test_each_rival_convention_turns_its_files_into_our_box(tmp_path, override, line):
    path, rival = save(tmp_path / "a.txt", f"{line} road sign"), BoxConvention().rivals()[override]
    assert_the_box(read_boxes(path, rival))
    assert_the_box(rival.apply(read_boxes(path)))


def test_yaws_that_look_like_degrees_get_a_notice(tmp_path, caplog):
    read_boxes(save(tmp_path / "a.txt", "1 2 3 4 2 1.5 90 car"))
    assert "data.yaw_unit=degrees" in caplog.text


def test_an_unknown_convention_names_its_key():
    with pytest.raises(UserError, match=r"data\.box_origin.*center or bottom"):
        BoxConvention(box_origin="top")


def test_each_labelling_program_gives_the_same_box(tmp_path, caplog):
    assert_the_box(read_boxes(save(tmp_path / "a.json", labelcloud((0, 0, np.degrees(0.5))))))
    assert_the_box(read_boxes(save(tmp_path / "a.JSON", sustechpoints())))
    signs = [(x, y, z) for z in (-1, 1) for x, y in ((-1, -1), (-1, 1), (1, 1), (1, -1))]
    corners = Rotation.from_euler("z", 0.5).apply(np.multiply(signs, BOX[3:6]) / 2) + BOX[:3]
    by_vertices = {"objects": [{"name": "road sign", "vertices": corners.tolist()}]}
    assert_the_box(read_boxes(save(tmp_path / "a.json", by_vertices)))
    frames = read_label_file(save(tmp_path / "default.json", datumaro())).frames
    assert_the_box(frames["default/day/a"])
    assert len(frames["default/day/b"]) == 0
    save(tmp_path / "_classes.json", {"format": "kitti_untransformed"})
    assert_the_box(read_boxes(save(tmp_path / "a.txt", KITTI_LINE)))
    assert not caplog.text


@pytest.mark.parametrize(
    ("name", "content", "yaw"),
    [
        ("_classes.json", {"format": "centroid_rel"}, 0.5),
        ("_classes.json", {"format": "centroid_abs"}, np.radians(0.5)),
        ("b.json", labelcloud((0, 0, -1)), 0.5),
        ("b.json", labelcloud((0, 0, 200)), np.radians(0.5)),
    ],
)
def test_labelclouds_angle_unit_is_found_from_its_folder(tmp_path, name, content, yaw):
    save(tmp_path / name, content)
    assert read_boxes(save(tmp_path / "a.json", labelcloud((0, 0, 0.5)))).geometry[0, 6] == pytest.approx(yaw)


def test_labelclouds_angle_unit_is_never_guessed(tmp_path):
    path = save(tmp_path / "a.json", labelcloud((0, 0, 0.5)))
    with pytest.raises(UserError, match=r"data\.yaw_unit"):
        read_boxes(path)
    assert_the_box(read_boxes(path, BoxConvention(yaw_unit="radians")))
    assert read_boxes(path, BoxConvention(yaw_unit="degrees")).geometry[0, 6] == pytest.approx(np.radians(0.5))


@pytest.mark.parametrize(("program", "order"), [(labelcloud, "xyz"), (sustechpoints, "XYZ")])
def test_tilted_boxes_keep_their_heading_and_get_one_notice(tmp_path, caplog, program, order):
    angles = (-0.3, 0.2, 1.0)
    for name in ("a.json", "b.json"):
        boxes = read_boxes(save(tmp_path / name, program(angles)))
    front = Rotation.from_euler(order, angles).apply([1, 0, 0])
    assert_allclose(boxes.geometry, [[*BOX[:6], np.arctan2(front[1], front[0])]])
    assert caplog.text.count("flattened") == 1


def test_a_box_rolled_onto_its_side_keeps_the_space_it_fills(tmp_path):
    boxes = read_boxes(save(tmp_path / "a.json", sustechpoints((np.pi / 2, 0, 0))))
    assert_allclose(boxes.geometry, [[1, 2, 3, 4, 1.5, 2, 0]], atol=1e-9)


@pytest.mark.parametrize(
    ("read", "content", "message"),
    [
        (read_boxes, labelcloud(size=(4, 0, 1)), r"objects\[0\], dimensions.width"),
        (read_boxes, {"objects": [{"name": "a", "vertices": [[0, 0, 0]] * 8}]}, "no volume"),
        (read_boxes, sustechpoints(size=(4, float("nan"), 1)), r"\[0\].psr.scale.y"),
        (read_boxes, datumaro(), "labels many frames"),
        (read_boxes, {"objects": [{"box": []}]}, "not a label file"),
        (read_boxes, '{\n"objects": [', "line 2"),
        pytest.param(read_boxes, "[" * 100_000, "nested", id="deep"),
        (read_label_file, datumaro(size=(4, -2, 1)), r"day/a.*scale\[1\]"),
        (read_label_file, datumaro(label_id=-1), "label_id is -1"),
    ],
)
def test_bad_json_labels_are_refused_by_file_and_place(tmp_path, read, content, message):
    with pytest.raises(UserError, match=rf"a\.json.*{message}"):
        read(save(tmp_path / "a.json", content))


def detections():
    names = ("car", "road sign", "Type 2", "Type 2.5", "Fußgänger", "bus, van, truck", "7")
    boxes = np.add([513_866.003, 5_403_125.007, 310.001, 4, 2, 1.5, -3], np.arange(7)[:, None])
    return Detections(boxes, np.linspace(1, 0, 7, dtype=np.float32), np.arange(7), names)


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("rows", [slice(None), slice(4, 5), slice(0)])
def test_written_boxes_read_back_in_map_coordinates(tmp_path, name, rows):
    found, path = detections()[rows], tmp_path / f"new/a{'.txt' if name == 'txt' else '.json'}"
    WRITERS[name](path, found)
    boxes = read_boxes(path)
    assert boxes.names.tolist() == found.names
    assert_allclose(boxes.geometry, found.boxes, atol=1e-6, rtol=0)


@pytest.mark.parametrize(("angle", "name"), [(-1.5, "centroid_rel"), (200, "centroid_abs")])
def test_written_labelcloud_boxes_do_not_change_how_their_neighbours_are_read(tmp_path, angle, name):
    paths = [save(tmp_path / f"{yaw}.json", labelcloud((0, 0, yaw))) for yaw in (angle, 0.5)]
    before = [read_boxes(path).geometry for path in paths]
    write_labelcloud(tmp_path / "new.json", detections())
    assert json.loads((tmp_path / "_classes.json").read_text())["format"] == name
    assert_allclose([read_boxes(path).geometry for path in paths], before)
    assert_allclose(read_boxes(tmp_path / "new.json").geometry, detections().boxes, atol=1e-6, rtol=0)


def test_labelcloud_boxes_are_not_written_among_labels_of_an_unknown_unit(tmp_path):
    mine = save(tmp_path / "a.json", labelcloud((0, 0, 0.5)))
    with pytest.raises(UserError, match="degrees or radians"):
        write_labelcloud(tmp_path / "new.json", detections())
    assert list(tmp_path.iterdir()) == [mine]


def test_evident_radians_outrank_labelclouds_settings(tmp_path):
    save(tmp_path / "_classes.json", {"format": "centroid_abs"})
    assert read_boxes(save(tmp_path / "a.json", labelcloud((0, 0, -1.5)))).geometry[0, 6] == pytest.approx(-1.5)


@pytest.mark.parametrize("name", ["labelcloud", "sustechpoints"])
@pytest.mark.parametrize("unit", ["radians", "degrees"])
def test_written_json_reads_back_under_any_convention(tmp_path, name, unit):
    WRITERS[name](tmp_path / "a.json", detections())
    boxes = read_boxes(tmp_path / "a.json", BoxConvention("bottom", unit, swap_sides=True, yaw_clockwise=True))
    assert_allclose(boxes.geometry, detections().boxes, atol=1e-6, rtol=0)


def test_written_labelcloud_boxes_follow_the_folders_settings_and_leave_them_alone(tmp_path):
    settings = save(tmp_path / "_classes.json", '{"format": "centroid_rel"}')
    write_labelcloud(tmp_path / "a.json", detections()[:1])
    assert json.loads((tmp_path / "a.json").read_text())["objects"][0]["rotations"]["z"] == pytest.approx(-3)
    assert settings.read_text() == '{"format": "centroid_rel"}'


@pytest.mark.parametrize("name", WRITERS)
def test_too_many_boxes_are_refused(tmp_path, monkeypatch, name):
    monkeypatch.setattr(limits, "MAX_BOXES", 6)
    path = tmp_path / f"a{'.txt' if name == 'txt' else '.json'}"
    WRITERS[name](path, detections())
    with pytest.raises(UserError, match="more than 6 boxes"):
        read_boxes(path)


def test_real_labels_have_their_known_values(real_data):
    formats = real_data / "formats"
    cart = read_boxes(formats / "labelcloud/labels/exemplary.json")
    assert_allclose(cart.geometry, [[-0.1908196, -0.23602801, 0.08046184, 0.75, 0.55, 0.15, np.radians(235 - 360)]])

    paths = list(formats.glob("openpcdet_custom/labels/*.txt"))
    assert len(paths) == 4
    for path in paths:
        assert_allclose(read_boxes(path).geometry, np.loadtxt(path, usecols=range(7), ndmin=2))


def test_real_tilted_boxes_keep_most_of_their_points_when_flattened(real_data):
    path = real_data / "formats/sustechpoints/label/000965.json"
    xyz = read_points(real_data / "formats/sustechpoints/lidar/000965.pcd").xyz
    tilted = both = 0
    for box, item in zip(read_boxes(path).geometry, json.loads(path.read_text()), strict=True):
        center, size, angles = ([item["psr"][key][axis] for axis in "xyz"] for key in ("position", "scale", "rotation"))
        inside = xyz[(np.abs((xyz - center) @ Rotation.from_euler("XYZ", angles).as_matrix()) * 2 <= size).all(axis=1)]
        local = (inside - box[:3]) @ Rotation.from_euler("z", box[6]).as_matrix()
        tilted, both = tilted + len(inside), both + (np.abs(local) * 2 <= box[3:6]).all(axis=1).sum()
    assert both > 0.9 * tilted > 1000


@pytest.mark.parametrize(
    ("header", "notice"),
    [
        ("# center size(h,w,l) yaw class", "taken as a title"),
        ("# x y z l w h yaw class (yaw in degrees)", "data.yaw_unit=degrees"),
        ("x y z l[cm] w[cm] h[cm] yaw class", "in cm"),
    ],
)
def test_a_header_that_cannot_be_followed_gets_a_notice(tmp_path, caplog, header, notice):
    read_boxes(save(tmp_path / "a.txt", f"{header}\n1 2 3 4 2 1.5 0.5 car"))
    assert notice in caplog.text


def test_a_name_beside_a_class_id_may_be_the_objects_own(tmp_path):
    with pytest.raises(UserError, match="name and class_id"):
        read_boxes(save(tmp_path / "a.csv", "x,y,z,l,w,h,yaw,class_id,name\n1,2,3,4,2,1.5,0,3,car_001"))
