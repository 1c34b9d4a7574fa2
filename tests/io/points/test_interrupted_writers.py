"""Headers that count fewer points than their files hold, or absurdly more, and old line ends."""

import struct

import numpy as np
import pytest

from pcdet_lite.io import read_points
from pcdet_lite.structures import UserError
from tests.io.point_files import street_scan, write_las, write_scan

ROWS = street_scan(1000)


def set_las_count(path, count):
    content = bytearray(path.read_bytes())
    struct.pack_into(*(("<Q", content, 247) if content[25] >= 4 else ("<I", content, 107)), count)
    path.write_bytes(content)


@pytest.mark.parametrize("count", [0, 10])
@pytest.mark.parametrize("name", ["scan.las", "scan.laz", "v14.las", "v14.laz", "binary.pcd", "bare.ply"])
def test_a_header_that_counts_too_few_points_gets_a_notice(tmp_path, caplog, name, count):
    if name == "bare.ply":
        properties = "".join(f"property float {axis}\n" for axis in "xyzi")
        header = f"ply\nformat binary_little_endian 1.0\nelement vertex 1000\n{properties}end_header\n"
        (path := tmp_path / name).write_bytes(header.encode() + ROWS.tobytes())
    else:
        path = write_scan(tmp_path, name, ROWS)
    assert len(read_points(path)) == 1000 and not caplog.text
    if path.suffix in (".las", ".laz"):
        set_las_count(path, count)
    else:
        path.write_bytes(path.read_bytes().replace(b" 1000\n", b" %d\n" % count))
    assert len(read_points(path)) == count
    assert f"its header counts {count} points, but it holds" in caplog.text


def test_the_zeros_that_pcl_pads_a_file_with_are_no_points(tmp_path, caplog):
    path = write_scan(tmp_path, "binary.pcd", ROWS)
    path.write_bytes(path.read_bytes() + bytes(3900))
    assert len(read_points(path)) == 1000 and not caplog.text


@pytest.mark.parametrize("name", ["ascii.pcd", "ascii.ply", "binary.pcd"])
def test_lines_may_end_with_a_carriage_return_alone(tmp_path, name):
    path = write_scan(tmp_path, name, ROWS)
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r", 10 if name == "binary.pcd" else -1))
    assert np.array_equal(read_points(path).xyz, ROWS[:, :3])


def test_a_small_laz_that_claims_huge_chunks_is_refused_before_allocating(tmp_path):
    path = write_scan(tmp_path, "scan.laz", ROWS)
    path.write_bytes(path.read_bytes().replace(struct.pack("<I", 50_000), struct.pack("<I", 2**31), 1))
    set_las_count(path, 499_000_000)
    with pytest.raises(UserError, match="announces 499,000,000 points, but the file holds at most"):
        read_points(path)


@pytest.mark.parametrize("point_format", [0, 6])
def test_the_best_packed_laz_is_still_read(tmp_path, point_format):
    write_las(tmp_path / "a.laz", np.ones((1_000_000, 4)), point_format)
    assert len(read_points(tmp_path / "a.laz")) == 1_000_000
