import json
import shutil
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pcdet_lite.io.recordings import find_recordings
from pcdet_lite.io.recordings.clouds import read_columns
from pcdet_lite.io.recordings.containers import Message, Topic
from pcdet_lite.io.recordings.recording import Recording
from pcdet_lite.structures import UserError
from tests.io.recording_files import DATATYPES, KINDS, START, STEP, Drive, rows_of

POINT = rows_of([1, 2, 3])


def scans(path, topic=None, **options):
    return list(Recording(path, topic).scans(**options))


def counting(kind, count, points=1):
    drive = Drive(kind)
    for index in range(count):
        xyz = np.random.default_rng(index).random((points, 3)) + index
        drive.cloud(rows_of(xyz), START + index * STEP)
    return drive


@pytest.mark.parametrize("kind", KINDS)
def test_every_container_gives_the_points_that_had_a_return(tmp_path, kind):
    rows = rows_of([[1, 2, 3], [0, 0, 0], [np.nan, 1, 1], [0, 0, 4]], reflectivity=np.uint8([9, 8, 7, 6]))
    path = Drive(kind).cloud(rows).cloud(rows[:0], START + STEP).write(tmp_path)
    assert find_recordings(path) == find_recordings(tmp_path) == [path]
    first, second = scans(path)
    assert (first.name, second.name) == ("1700000000123456789", "1700000000223456789")
    assert first.read().xyz.tolist() == [[1, 2, 3], [0, 0, 4]]
    assert first.read().features["intensity"].tolist() == first.read(own_names=True).features["reflectivity"].tolist()
    assert first.read().features["intensity"].tolist() == [9, 6]
    assert len(second.read()) == 0


@given(
    st.lists(st.tuples(st.sampled_from(list(DATATYPES)), st.integers(0, 5)), min_size=3, max_size=7),
    st.sampled_from("<>"),
    st.sampled_from([1, 2, 3]),
    st.integers(0, 9),
    st.sampled_from(["ros1.bag", "sqlite"]),
)
def test_any_layout_of_a_point_cloud_is_read(fields, order, height, row_padding, kind):
    fields = [*fields[:2], ("f4", 0), *fields[2:]]
    names, formats = list("zaxybcde"[: len(fields)]), [order + kind for kind, _ in fields]
    sizes = [np.dtype(kind).itemsize + gap for kind, gap in fields]
    layout = {"names": names, "formats": formats, "offsets": np.cumsum([0, *sizes[:-1]]), "itemsize": sum(sizes)}
    rows = np.zeros(6, layout)
    for number, name in enumerate(names):
        rows[name] = np.arange(6) + 10 * number
    _, name, data = Drive(kind).cloud(rows, height=height, row_padding=row_padding).messages[0]
    columns = read_columns(Message(Topic("", name, "ros1" if kind == "ros1.bag" else "cdr"), 0, data))
    assert {name: values.tolist() for name, values in columns.items()} == {name: rows[name].tolist() for name in names}


def test_packed_colours_and_fields_of_several_values_become_columns(tmp_path):
    rows = np.zeros(1, [("x", "f4"), ("y", "f4"), ("z", "f4"), ("rgb", "f4"), ("echo", "u2", 2), ("_", "u1", 4)])
    rows["x"], rows["rgb"], rows["echo"] = 1, np.uint32(0x102030).view("f4"), [5, 6]
    features = scans(Drive().cloud(rows).write(tmp_path))[0].read().features
    assert {name: values[0] for name, values in features.items()} == {
        "red": 16,
        "green": 32,
        "blue": 48,
        "echo_0": 5,
        "echo_1": 6,
    }


@pytest.mark.parametrize("kind", ["ros1.bag", "sqlite"])
@pytest.mark.parametrize("frame", ["", "livox", "livox_frame", "livox_frame_1"])
def test_livox_messages_are_read(tmp_path, kind, frame):
    points = [(5, 1.0, 2.0, 3.0, 200, 16, 3), (6, 0.0, 0.0, 0.0, 0, 0, 0), (70000, -4.0, 5.0, 6.0, 1, 2, 5)]
    scan, empty = scans(Drive(kind).livox(points, frame).livox([], frame).write(tmp_path))
    assert (scan.stamp, scan.read().xyz.tolist(), len(empty.read())) == (START, [[1, 2, 3], [-4, 5, 6]], 0)
    features = {name: values.tolist() for name, values in scan.read().features.items()}
    assert features == {"offset_time": [5, 70000], "intensity": [200, 1], "tag": [16, 2], "line": [3, 5]}


def test_repeated_backward_and_missing_stamps_lose_no_scan(tmp_path, caplog):
    drive = Drive()
    for stamp in (50, 50, 20, 0, 50):
        drive.cloud(POINT, stamp)
    assert [scan.name for scan in scans(drive.write(tmp_path))] == ["50", "50_1", "20", "1003", "50_2"]
    assert "2 scan(s)" in caplog.text


def test_several_cloud_topics_are_listed_until_one_is_chosen(tmp_path):
    path = Drive().cloud(POINT, 1, "/front").cloud(POINT, 2, "/rear").cloud(POINT, 3, "/rear").write(tmp_path)
    for topic in (None, "/side"):
        with pytest.raises(UserError, match=r"(?s)topic=/front.*/front: 1 .*/rear: 2 "):
            Recording(path, topic)
    assert [scan.stamp for scan in scans(path, "rear")] == [2, 3]


@pytest.mark.parametrize("kind", ["ros1.bag", "ros2.mcap"])
def test_a_recording_without_clouds_says_what_it_holds(tmp_path, kind):
    drive = Drive(kind).odometry("odom", "base", START, (0, 0, 0), 0)
    with pytest.raises(UserError, match=r"/odom: 1 × nav_msgs/msg/Odometry\nRecord a topic"):
        Recording(drive.write(tmp_path), None)
    drive.add("/packets", drive.make("velodyne_msgs/VelodyneScan", np.zeros(3, "u1")))
    with pytest.raises(UserError, match="Run the sensor's driver"):
        Recording(drive.write(tmp_path, "raw"), None)


def test_a_cut_mcap_gives_its_whole_scans_with_a_warning(tmp_path, caplog):
    path = counting("ros2.mcap", 10, points=1000).write(tmp_path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 55 // 100])
    assert [int(scan.read().xyz[0, 0]) for scan in scans(path)] == [0, 1, 2, 3, 4]
    assert "cut short" in caplog.text


@pytest.mark.parametrize(("kind", "advice"), [("ros1.bag", "rosbag reindex"), ("ros2.mcap", "mcap recover")])
@pytest.mark.parametrize("size", [0, 5, 300])
def test_a_file_that_holds_no_whole_scan_is_refused(tmp_path, kind, advice, size):
    path = counting(kind, 1, points=1000).write(tmp_path)
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(UserError, match=advice):
        scans(path)


@pytest.mark.parametrize("kind", ["sqlite", "mcap_folder"])
def test_the_folder_of_a_killed_recorder_is_read_without_its_metadata_and_last_file(tmp_path, kind, caplog):
    folder = tmp_path / "run"
    folder.mkdir()
    for part in (0, 2, 10):
        (file,) = Drive(kind).cloud(POINT, part + 1).write(tmp_path, f"part{part}").glob("part*")
        file.rename(folder / f"run_{part}{file.suffix}")
    (folder / f"run_11{file.suffix}").write_bytes(b"cut")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert find_recordings(folder) == [folder]
    assert [scan.stamp for scan in scans(folder)] == [1, 3, 11]
    assert "run_11" in caplog.text
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_cloud_that_is_shorter_than_it_says_is_refused(tmp_path):
    (scan,) = scans(Drive().cloud(rows_of(np.ones((4, 3))), cut=1).write(tmp_path))
    with pytest.raises(UserError, match="1 × 4 points of 12 bytes do not fit"):
        scan.read()


@pytest.mark.parametrize("kind", ["ros1.bag", "ros2.mcap", "sqlite"])
def test_memory_does_not_grow_with_the_recording(tmp_path, kind):
    path = counting(kind, 100, points=20_000).write(tmp_path)
    scans(path, every=100)[0].read()
    tracemalloc.start()
    assert sum(len(scan.read()) for scan in Recording(path, None).scans()) == 2_000_000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8e6  # of 24 MB


def planar(x, y, yaw):
    return np.array([[np.cos(yaw), -np.sin(yaw), 0, x], [np.sin(yaw), np.cos(yaw), 0, y], [0, 0, 1, 0], [0, 0, 0, 1]])


@pytest.mark.parametrize("kind", ["ros1.bag", "ros2.mcap"])
@pytest.mark.parametrize("source", ["transform", "odometry"])
def test_poses_are_interpolated_where_they_cover_a_scan(tmp_path, kind, source):
    drive = Drive(kind).transform("base", "/lidar", 0, (1, 0, 0), np.pi, "/tf_static")
    drive.transform("base", "imu", START + 5 * STEP, (0, 2, 0), 0)  # a mount that is repeated on /tf
    drive.transform("map", "odom", START, (0, 0, 0), 0).transform("map", "odom", START + STEP, (50, 0, 0), 0)
    for steps, x, yaw in [(0, 0, 3.0), (2, 2, -3.0), (50, 50, 0)]:
        getattr(drive, source)("odom", "imu" if source == "odometry" else "base", START + steps * STEP, (x, 0, 0), yaw)
    for steps in (-1, 0, 1, 20, 51):
        drive.cloud(POINT, START + steps * STEP)
    before, first, between, in_gap, after = (scan.pose for scan in scans(drive.write(tmp_path), with_poses=True))
    mount = planar(1, -2 if source == "odometry" else 0, np.pi)
    assert first == pytest.approx(planar(0, 0, 3.0) @ mount)
    assert between == pytest.approx(planar(1, 0, np.pi) @ mount)
    assert before is in_gap is after is None


def test_odometry_is_not_used_where_the_lidars_mount_is_unknown(tmp_path):
    drive = Drive().odometry("odom", "base", START, (1, 0, 0), 0).odometry("odom", "base", START + 1, (2, 0, 0), 0)
    first, second = scans(drive.cloud(POINT).cloud(POINT, frame="base").write(tmp_path), with_poses=True)
    assert first.pose is None
    assert second.pose == pytest.approx(planar(1, 0, 0))


def test_real_recordings_give_their_known_values(real_data, tmp_path):
    folder = real_data / "recordings"
    for name, known in json.loads((folder / "expected.json").read_text())["recordings"].items():
        path = folder / name
        if not path.exists():
            shutil.unpack_archive(f"{path}.tar.xz", tmp_path, filter="data")
            path = tmp_path / name
        if not known["clouds"]:
            with pytest.raises(UserError, match="raw packets"):
                Recording(path, None)
            continue
        ((topic, clouds),) = known["clouds"].items()
        read, first = scans(path, with_poses=True), clouds["first"]
        assert [(scan.message.topic.name, scan.stamp) for scan in read] == [(topic, t) for t in clouds["stamps_ns"]]
        scene = read[0].read(own_names=True)
        assert len(scene) == first["points"] - first["zero_points"] - first["non_finite_points"]
        assert scene.xyz.mean(axis=0, dtype=float) == pytest.approx(first["mean_xyz_without_zeros"], abs=1e-4)
        columns = read_columns(read[0].message)
        assert [(name, str(values.dtype)) for name, values in columns.items()] == [
            (f[0], f[2]) for f in first["fields"]
        ]
        for field, extremes in first["field_ranges"].items():
            assert [columns[field].min(), columns[field].max()] == pytest.approx(extremes, abs=1e-5)


@pytest.mark.parametrize(("whole", "brief"), [("transform", "odometry"), ("odometry", "transform")])
def test_poses_come_from_the_source_that_lasts_longest(tmp_path, whole, brief):
    drive = Drive()
    for step in range(6):
        getattr(drive, whole)("odom", "lidar", START + step * STEP, (step, 0, 0), 0).cloud(POINT, START + step * STEP)
        if step < 2:
            getattr(drive, brief)("odom", "lidar", START + step * STEP, (100 + step, 0, 0), 0)
    assert [scan.pose[0, 3] for scan in scans(drive.write(tmp_path), with_poses=True)] == pytest.approx(range(6))


def test_the_last_row_of_a_cloud_needs_no_padding():
    rows = rows_of(np.arange(12))
    _, name, data = Drive().cloud(rows, height=2, row_padding=8, cut=8).messages[0]
    assert read_columns(Message(Topic("", name, "ros1"), 0, data))["x"].tolist() == [0, 3, 6, 9]
