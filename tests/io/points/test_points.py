import re
import tracemalloc

import laspy
import numpy as np
import plyfile
import pypcd4
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pcdet_lite.io import POINT_SUFFIXES, read_points
from pcdet_lite.io.files import limits
from pcdet_lite.structures import UserError
from tests.io.point_files import WRITERS, street_scan, write_scan

UTM = np.array([513_866.003, 5_403_125.007, 310.001, 0])


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_points_and_feature_name(tmp_path, name):
    rows = street_scan()
    path = write_scan(tmp_path, name, rows)
    cloud = read_points(path.rename(path.with_name(name.upper())))
    assert_allclose(cloud.xyz, rows[:, :3], atol=1e-9)
    assert_array_equal(cloud.features["intensity"], rows[:, 3])
    for array in (cloud.xyz, *cloud.features.values()):
        assert array.flags.writeable and array.flags.c_contiguous and array.dtype.isnative


@pytest.mark.parametrize("name", sorted(set(WRITERS) - {"scan.bin"}))
def test_map_coordinates_keep_their_millimetres(tmp_path, name):
    rows = street_scan() + UTM
    assert_allclose(read_points(write_scan(tmp_path, name, rows)).xyz, rows[:, :3], atol=1e-6, rtol=0)


def test_map_coordinates_in_text_outlive_a_header_that_says_float32(tmp_path):
    path = tmp_path / "map.pcd"
    path.write_text("FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nPOINTS 1\nDATA ascii\n513866.003 5403125.007 310\n")
    assert read_points(path).xyz.tolist() == [[513866.003, 5403125.007, 310]]


def test_map_coordinates_already_rounded_to_float32_get_one_notice(tmp_path, caplog):
    path = write_scan(tmp_path, "scan.bin", (street_scan() + UTM).astype(np.float32))
    read_points(path), read_points(path)
    assert caplog.text.count("steps of 0.5") == 1


@pytest.mark.parametrize("name", sorted(set(WRITERS) - {"ascii.pcd", "binary.pcd", "compressed.pcd"}))
def test_a_scan_may_be_empty(tmp_path, name):
    assert read_points(write_scan(tmp_path, name, street_scan(0))).xyz.shape == (0, 3)


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_a_pcd_may_be_empty(tmp_path, encoding):
    (tmp_path / "a.pcd").write_text(f"FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nPOINTS 0\nDATA {encoding}\n")
    assert read_points(tmp_path / "a.pcd").xyz.shape == (0, 3)


@pytest.mark.parametrize("name", [name for name in WRITERS if ".la" not in name])
def test_non_finite_points_keep_their_place(tmp_path, name):
    rows = street_scan()
    rows[[0, 7], :3] = np.nan
    assert_array_equal(read_points(write_scan(tmp_path, name, rows)).xyz, rows[:, :3])


@pytest.mark.parametrize("name", ["scan.bin", "scan.npy", "scan.xyz"])
def test_declared_columns_name_a_file_that_has_no_names(tmp_path, name):
    rows = np.c_[street_scan(), np.arange(40, dtype=np.float32)]
    cloud = read_points(write_scan(tmp_path, name, rows), columns=["y", "x", "z", "_", "Ring"])
    assert_array_equal(cloud.xyz, rows[:, [1, 0, 2]])
    assert list(cloud.features) == ["ring"] and cloud.features["ring"].tolist() == list(range(40))


def test_names_in_the_file_win_over_declared_ones(tmp_path):
    cloud = read_points(write_scan(tmp_path, "scan.csv", street_scan()), columns=["x", "y", "z", "time", "ring"])
    assert list(cloud.features) == ["intensity"]


@pytest.mark.parametrize("columns", [["x", "y", "z"], ["intensity"], "xyz"])
def test_wrongly_declared_columns_name_the_key(tmp_path, columns):
    with pytest.raises(UserError, match=r"data\.columns"):
        read_points(write_scan(tmp_path, "scan.npy", street_scan()), columns=columns)


def test_the_fourth_of_six_unnamed_columns_is_not_taken_for_intensity(tmp_path):
    cloud = read_points(write_scan(tmp_path, "scan.npy", np.ones((9, 6))))
    assert list(cloud.features) == ["column_4", "column_5", "column_6"]


@pytest.mark.parametrize(
    "array", [np.zeros(12), np.zeros((5, 2)), np.zeros((4, 2000)), np.array([{}]), np.array([["a"]])]
)
def test_an_npy_that_is_no_table_of_numbers_is_refused(tmp_path, array):
    with pytest.raises(UserError, match=r"scan\.npy"):
        read_points(write_scan(tmp_path, "scan.npy", array))


@pytest.mark.parametrize("suffix", [*POINT_SUFFIXES, ".e57"])
def test_a_missing_file_is_named(tmp_path, suffix):
    with pytest.raises(UserError, match=f"absent{suffix}"):
        read_points(tmp_path / f"absent{suffix}")


@pytest.mark.parametrize("name", WRITERS)
def test_too_many_points_are_refused(tmp_path, monkeypatch, name):
    monkeypatch.setattr(limits, "MAX_POINTS", 39)
    with pytest.raises(UserError, match="limit is 39"):
        read_points(write_scan(tmp_path, name, street_scan(40)))


@pytest.mark.parametrize("name", [name for name in WRITERS if name[-3:] not in ("bin", "xyz", "csv")])
def test_a_header_that_claims_too_much_is_refused_before_allocation(tmp_path, name):
    path = write_scan(tmp_path, name, street_scan(41))
    data = bytearray(path.read_bytes())
    if ".la" in name:
        offset = 247 if name.startswith("v14") else 107
        data[offset : offset + 4] = (90_000_000).to_bytes(4, "little")
    else:
        data = re.sub(rb"(POINTS |vertex |\()41", rb"\g<1>90000000", data, count=1).replace(b"      \n", b"\n", 1)
    path.write_bytes(data)
    tracemalloc.start()
    try:
        with pytest.raises(UserError, match="cut short"):
            read_points(path)
        assert tracemalloc.get_traced_memory()[1] < 10e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", [name for name in WRITERS if name[-3:] not in ("xyz", "csv")])
def test_a_cut_file_is_never_read_as_a_shorter_scan(tmp_path, name):
    path = write_scan(tmp_path, name, street_scan())
    path.write_bytes(path.read_bytes()[:-101])
    with pytest.raises(UserError, match=name):
        read_points(path)


def test_pcd_colours_are_unpacked_and_padding_is_dropped(tmp_path):
    header = b"FIELDS x y z _ _ rgb normal\nSIZE 4 4 4 1 1 4 2\nTYPE F F F U U F I\nCOUNT 1 1 1 4 0 1 2\nPOINTS 1\n"
    point = np.float32([1, 2, 3, 0]).tobytes() + bytes([30, 20, 10, 255]) + np.int16([-1, 1]).tobytes()
    (tmp_path / "a.pcd").write_bytes(header + b"DATA binary\n" + point)
    features = {name: column.item() for name, column in read_points(tmp_path / "a.pcd").features.items()}
    assert features == {"red": 10, "green": 20, "blue": 30, "normal_0": -1, "normal_1": 1}


def test_real_pcd_files_match_pypcd4(real_data):
    paths = [path for path in (real_data / "formats/pcd").rglob("*.pcd") if "min_cut" not in path.name]
    assert len(paths) == 9
    for path in paths:
        assert_array_equal(read_points(path).xyz, pypcd4.PointCloud.from_path(path).numpy(("x", "y", "z")))


def test_real_pcd_files_that_pypcd4_refuses_match_their_bytes(real_data):
    path = real_data / "formats/pcd/pcl/tutorials/min_cut_segmentation_tutorial.pcd"
    assert_array_equal(read_points(path).xyz, np.float32(path.read_text().partition("ascii")[2].split()).reshape(-1, 3))

    path = real_data / "formats/sustechpoints/lidar/000965.pcd"
    rows = np.frombuffer(path.read_bytes().partition(b"DATA binary\n")[2], np.float32, 66781 * 12).reshape(-1, 12)
    cloud = read_points(path)
    assert_array_equal(np.c_[cloud.xyz, cloud.features["intensity"]], rows[:, [0, 1, 2, 4]])


def test_real_ply_npy_and_las_files_match_their_libraries(real_data):
    path = real_data / "formats/labelcloud/pointclouds/exemplary.ply"
    cloud, vertices = read_points(path), plyfile.PlyData.read(path)["vertex"]
    assert_array_equal(cloud.xyz, np.c_[vertices["x"], vertices["y"], vertices["z"]])
    assert_array_equal(cloud.features["green"], vertices["green"])

    scans, surveys = list(real_data.glob("formats/*/points/*.npy")), list(real_data.glob("formats/las/*/*.la?"))
    assert len(scans) == len(surveys) == 4
    for path in scans:
        cloud = read_points(path)
        assert_array_equal(np.c_[cloud.xyz, cloud.features["intensity"]], np.load(path))
    for path in surveys:
        cloud, summary = read_points(path), laspy.read(path, laz_backend=laspy.LazBackend.Lazrs)
        assert_array_equal(cloud.xyz, summary.xyz)
        for ours, theirs in (("intensity", "intensity"), ("classification", "classification"), ("time", "gps_time")):
            assert_array_equal(cloud.features[ours], summary[theirs])
