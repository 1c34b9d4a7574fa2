import numpy as np
import pytest

from pcdet_lite.io.benchmarks.kitti_objects import read_objects, write_objects
from pcdet_lite.io.frame_list import read_frame_list
from pcdet_lite.structures import UserError
from tests.io.kitti_files import DONT_CARE

CAR = "Car 0.1 1 1.85 387 181 423 203 1.5 1.8 3.6 -16.5 2.3 58.4 1.57"


def test_a_label_is_read_whatever_the_line_ends_and_spacing(tmp_path):
    path = tmp_path / "a.txt"
    path.write_bytes(f"\ufeff{CAR.replace(' ', '  ')} \r\n\r\n{DONT_CARE}\n".encode())
    labels = read_objects(path)
    assert labels.names.tolist() == ["Car", "DontCare"]
    assert (labels.truncation[0], labels.occlusion[0], labels.alpha[0], labels.image_heights[0]) == (0.1, 1, 1.85, 22)
    np.testing.assert_allclose(labels.upright_boxes()[0], [58.4, 16.5, -1.55, 3.6, 1.8, 1.5, -1.57 - np.pi / 2])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("Car 1 2 3 4 2 1.5 0", "8 fields"),
        (CAR.replace("58.4", "far"), "'far' is not a number"),
        (CAR.replace("58.4", "nan"), "z is nan"),
        (CAR.replace("3.6", "0"), "must be positive"),
        (CAR.replace("1.8 ", "-1 "), "must be positive"),
    ],
)
def test_a_bad_label_is_named_by_file_and_line(tmp_path, line, cause):
    (tmp_path / "a.txt").write_text(f"{CAR}\n\n{line}\n")
    with pytest.raises(UserError, match=rf"a\.txt, line 3: .*{cause}"):
        read_objects(tmp_path / "a.txt")


def test_a_result_needs_a_score(tmp_path):
    (tmp_path / "a.txt").write_text(CAR)
    with pytest.raises(UserError, match="result has 16"):
        read_objects(tmp_path / "a.txt", scored=True)


def test_results_are_written_in_the_order_that_they_are_read(tmp_path):
    (tmp_path / "a.txt").write_text(f"{CAR} 18.9\n")
    write_objects(tmp_path / "b.txt", read_objects(tmp_path / "a.txt", scored=True))
    assert (tmp_path / "b.txt").read_text() == f"{CAR} 18.9\n"


def test_a_frame_list_keeps_order_zeros_and_inner_spaces(tmp_path):
    (tmp_path / "val.txt").write_bytes('\ufeff000007 \r\n\r\nday 2/scan\r\n"000001",\r\n000007'.encode())
    assert read_frame_list(tmp_path / "val.txt") == ["000007", "day 2/scan", "000001"]
