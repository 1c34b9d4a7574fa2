import numpy as np
import pytest

from pcdet_lite.io.frame_names import stamp_in
from pcdet_lite.io.timeline import moments_of
from pcdet_lite.structures import UserError

QUARTER_TURN = np.array([[0, -1, 0, 5], [1, 0, 0, 6], [0, 0, 1, 7], [0, 0, 0, 1.0]])
HALF = 0.5**0.5


@pytest.mark.parametrize(
    ("stem", "stamp"),
    [
        ("1588075038629915872", 1588075038629915872),
        ("1588075038629915872_2", 1588075038629915872),
        ("1588075038.5", 1588075038500000000),
        ("1588075038_629915872", 1588075038629915872),
        ("1588075038629", 1588075038629000000),
        ("n015-2018-07-24__LIDAR_TOP__1532402927647951", 1532402927647951000),
        ("0000000123", None),
        ("20240101120000", None),
        ("scan_7", None),
    ],
)
def test_a_time_is_found_at_the_end_of_a_name(stem, stamp):
    assert stamp_in(stem) == stamp


def test_times_come_from_the_names_or_else_from_the_rate(tmp_path):
    stamped, numbered = ([tmp_path / f"{start + step}.pcd" for step in (0, 500)] for start in (1588075038000, 0))
    assert [moment.time for moment in moments_of(stamped, None)] == [1588075038.0, 1588075038.5]
    assert [moment.time for moment in moments_of(stamped, 4)] == [0, 0.25]
    assert moments_of(numbered, None) == [(0, None), (0.1, None)]


@pytest.mark.parametrize(
    "text",
    [
        "0 -1 0 5 1 0 0 6 0 0 1 7\n",
        "\ufeffMy drive\r\n\r\n0,-1,0,5,1,0,0,6,0,0,1,7,0,0,0,1\r\n",
        f"# timestamp tx ty tz qx qy qz qw\n3.5 5 6 7 0 0 {HALF} {HALF}\n",
        f"time;x;y;z;QW;QX;QY;QZ\n3.5;5;6;7;{HALF};0;0;{HALF}\n",
        f"# time x y z qw qx qy qz\n3.5 5 6 7 {HALF} 0 0 {HALF}\n",
    ],
)
def test_each_layout_of_poses_gives_the_same_matrix(tmp_path, text):
    (tmp_path / "poses.txt").write_text(text, encoding="utf-8")
    assert moments_of([tmp_path / "a.bin"], 10)[0].pose == pytest.approx(QUARTER_TURN)


def test_kittis_camera_poses_become_the_lidars(tmp_path):
    (tmp_path / "poses.txt").write_text("1 0 0 0 0 1 0 0 0 0 1 0\n1 0 0 0 0 1 0 0 0 0 1 2\n")
    (tmp_path / "calib.txt").write_text("P0: 1 0 0 0 0 1 0 0 0 0 1 0\nTr: 0 -1 0 0 0 0 -1 0 1 0 0 0\n")
    first, second = moments_of([tmp_path / "velodyne" / f"{name}.bin" for name in "ab"], 10)
    assert np.linalg.solve(first.pose, second.pose)[:3, 3] == pytest.approx([2, 0, 0])  # forward


def test_poses_at_another_rate_are_interpolated(tmp_path):
    (tmp_path / "poses.txt").write_text("".join(f"{1588075038 + i / 2} {i} 0 0 0 0 0 1\n" for i in range(3)))
    inside, outside = moments_of([tmp_path / "1588075038.25.pcd", tmp_path / "1588075040.0.pcd"], None)
    assert (inside.pose[0, 3], outside.pose) == (pytest.approx(0.5), None)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("1 0 0 0 0 1 0 0 0 0 1 0\n" * 2, "2 poses for 1 scans"),
        ("1 2 3\n", "3 numbers"),
        ("", "0 numbers"),
        ("1 0 0 0 0 1 0 0 0 0 1 0 5 6 7 1\n", "no rotation"),
        ("0 1 2 3 4 5 6 7\n", "no rotation"),
    ],
)
def test_poses_that_do_not_fit_are_refused(tmp_path, text, problem):
    (tmp_path / "poses.txt").write_text(text)
    with pytest.raises(UserError, match=problem):
        moments_of([tmp_path / "a.bin"], 10)


@pytest.mark.parametrize("start", [5, 1234, 86400])
def test_stamps_that_count_from_the_sensors_start_are_nanoseconds(tmp_path, start):
    scans = [tmp_path / f"{start * 10**9 + step * 5 * 10**8}.pcd" for step in range(3)]
    assert [moment.time for moment in moments_of(scans, None)] == pytest.approx([start, start + 0.5, start + 1])


def test_poses_pair_with_scans_in_the_order_of_their_times(tmp_path):
    (tmp_path / "poses.txt").write_text("".join(f"1 0 0 {x} 0 1 0 0 0 0 1 0\n" for x in range(3)))
    scans = [tmp_path / f"1588075038.{decimals}.pcd" for decimals in ("6", "55", "65")]
    assert [moment.pose[0, 3] for moment in moments_of(scans, None)] == [1, 0, 2]


def test_as_many_poses_as_scans_may_still_come_at_another_rate(tmp_path):
    (tmp_path / "poses.txt").write_text("".join(f"{1588075038 + i / 2} {5 * i} 0 0 0 0 0 1\n" for i in range(3)))
    moments = moments_of([tmp_path / f"1588075038.{step}.pcd" for step in range(3)], None)
    assert [moment.pose[0, 3] for moment in moments] == pytest.approx([0, 1, 2], abs=1e-4)
