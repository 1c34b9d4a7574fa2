import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pcdet_lite.io.benchmarks.kitti_camera import KittiFrame, read_calibration, read_image_size, read_plane
from pcdet_lite.structures import Detections, UserError
from tests.io.kitti_files import CALIBRATION


@pytest.fixture(scope="module")
def frame(tmp_path_factory):
    path = tmp_path_factory.mktemp("calib") / "0.txt"
    path.write_text(CALIBRATION)
    return KittiFrame("0", None, read_calibration(path), (1242, 375))


def cars(*boxes):
    return Detections(np.array(boxes, float), np.ones(len(boxes)), np.zeros(len(boxes), int), ("Car",))


def test_a_result_holds_the_camera_box_and_its_projection(frame):
    result = frame.to_results(cars([12.3, 0, -0.1, 4, 2, 1, 0]))
    # The near face is 10 m from the camera, where a metre spans 70 pixels.
    expected = [-1, -1, -np.pi / 2, 550, 145, 690, 215, 1, 2, 4, 0, 0.5, 12, -np.pi / 2, 1]
    np.testing.assert_allclose(result.values, [expected], atol=1e-9)


def test_boxes_outside_the_image_are_dropped_and_one_beside_the_camera_stays_on_its_side(frame):
    size = [-1, 4, 2, 1.5, 0]
    result = frame.to_results(cars([-10, 0, *size], [5, 30, *size], [np.nan, 0, *size], [2, 2, *size]))
    ((left, _, right, bottom),) = result.image_boxes
    assert (left, bottom) == (0, 374)
    assert right == pytest.approx(620 - 700 / 3.7)


@given(x=st.floats(8, 70), side=st.floats(-0.5, 0.5), z=st.floats(-1.5, 0), yaw=st.floats(-3.1, 3.1))
def test_a_box_survives_the_way_to_the_camera_and_back(frame, x, side, z, yaw):
    box = [x, side * x, z, 4, 2, 1.5, yaw]
    np.testing.assert_allclose(frame.calibration.lidar_boxes(frame.to_results(cars(box))).geometry, [box], atol=1e-9)


@pytest.mark.parametrize(
    ("read", "content", "cause"),
    [
        (read_calibration, CALIBRATION.replace("P2", "P3"), "no line for P2"),
        (read_calibration, CALIBRATION[:-6], "line 3: it needs 12"),
        (read_calibration, CALIBRATION.replace("rect: 1", "rect: 0"), "do not make a rotation"),
        (read_plane, "", "no road plane"),
        (read_plane, "0 0 0 0", "too steep"),
        (read_image_size, "GIF89a" * 9, "not a PNG"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, read, content, cause):
    (tmp_path / "000004").write_text(content)
    with pytest.raises(UserError, match=f"000004.*{cause}"):
        read(tmp_path / "000004")
