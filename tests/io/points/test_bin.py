import numpy as np
import pytest

from pcdet_lite.io import read_points
from pcdet_lite.io.files.binary import read_rows
from pcdet_lite.structures import UserError
from tests.io.point_files import street_scan, write_scan


def with_columns(scan, count):
    """The scan with only xyz, or with ring, time and colours after its intensity."""
    rng = np.random.default_rng(0)
    extra = np.c_[rng.integers(0, 32, len(scan)), rng.uniform(0, 0.1, len(scan)), rng.integers(0, 256, (len(scan), 3))]
    return np.c_[scan, extra][:, :count].astype(np.float32)


@pytest.mark.parametrize("count", [3, 5, 6, 7])
@pytest.mark.parametrize("points", [400, 401])
def test_another_column_count_is_named_with_the_key(tmp_path, count, points):
    with pytest.raises(UserError, match=rf"fit {count} columns.*data\.columns"):
        read_points(write_scan(tmp_path, "scan.bin", with_columns(street_scan(points), count)))


def test_four_points_of_five_floats_are_not_read_as_five_of_four(tmp_path):
    rows = np.float32([[20 + i, -10 - i, -1.5, 0.3, 7] for i in range(4)])
    path = write_scan(tmp_path, "scan.bin", rows)
    with pytest.raises(UserError, match="fit 5 columns"):
        read_points(path)
    assert read_points(path, columns=["x", "y", "z", "intensity", "ring"]).xyz.tolist() == rows[:, :3].tolist()


def test_declared_columns_that_fit_badly_are_obeyed_with_a_warning(tmp_path, caplog):
    path = write_scan(tmp_path, "scan.bin", with_columns(street_scan(400), 5))
    assert len(read_points(path, columns=["x", "y", "z", "intensity"])) == 500
    assert "fit 5 columns" in caplog.text


def test_a_nuscenes_sweep_has_five_columns(tmp_path):
    with_columns(street_scan(400), 5).tofile(tmp_path / "sweep.pcd.bin")
    assert list(read_points(tmp_path / "sweep.pcd.bin").features) == ["intensity", "ring"]


@pytest.mark.parametrize("noise", [0, 1e-3])
def test_doubles_are_not_read_as_floats(tmp_path, noise):
    rows = np.random.default_rng(0).normal(0, 20, (400, 4)).astype(np.float32).astype(np.float64) + noise
    with pytest.raises(UserError, match="float64"):
        read_points(write_scan(tmp_path, "scan.bin", rows))


def test_tiny_and_featureless_scans_raise_no_alarm(tmp_path):
    for count in range(1, 100):
        rng = np.random.default_rng(count)
        for rows in (street_scan(count, count), rng.normal(size=(count, 4)), np.zeros((count, 4))):
            assert len(read_points(write_scan(tmp_path, "scan.bin", rows.astype(np.float32)))) == count


def test_real_scans_raise_no_alarm_and_their_other_layouts_do(real_data, tmp_path):
    paths = [*real_data.glob("*kitti/**/velodyne/*.bin"), *real_data.glob("nuscenes/**/*.pcd.bin")]
    assert len(paths) > 100
    for path in paths:
        read_points(path)
    for path in paths[::20]:
        for count in (3, 5, 6):
            cloud = read_points(path)
            scan = np.c_[cloud.xyz, cloud.features["intensity"]][:4000]
            with pytest.raises(UserError, match=f"fit {count} columns"):
                read_points(write_scan(tmp_path, "scan.bin", with_columns(scan, count)))


def test_rows_are_writable_and_a_cut_row_is_refused(tmp_path):
    path = tmp_path / "rows"
    path.write_bytes(bytes(range(6)))
    rows = read_rows(path, 3, np.uint8)
    assert rows.tolist() == [[0, 1, 2], [3, 4, 5]] and rows.flags.writeable
    with pytest.raises(UserError, match="rows has 6 bytes"):
        read_rows(path, 4, np.uint8)
