import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from pcdet_lite.structures.geometry import box_corners, in_range, rotate_z, wrap_angle

angles = st.floats(-50, 50)


@given(angles)
def test_rotation_matches_scipy(angle):
    vector = np.array([1.0, -2.0, 3.0])
    assert rotate_z(vector, angle) == pytest.approx(Rotation.from_euler("z", angle).apply(vector))


@given(angles)
def test_a_wrapped_angle_points_the_same_way(angle):
    wrapped = wrap_angle(np.array(angle))
    assert abs(wrapped) <= np.pi
    assert np.exp(1j * wrapped) == pytest.approx(np.exp(1j * angle))


def test_a_box_facing_y_has_its_length_along_y():
    corners = box_corners(np.array([[10, 20, 1, 4, 2, 2, np.pi / 2]]))[0]
    assert corners[:4] == pytest.approx(np.array([[9, 22, 0], [9, 18, 0], [11, 18, 0], [11, 22, 0]]))
    assert corners[4:, 2] == pytest.approx(2)


def test_the_range_holds_its_lower_faces_only():
    points = np.array([[0, 0, 0], [1, 0.5, 0.5], [0.5, np.nan, 0.5]])
    assert in_range(points, (0, 0, 0, 1, 1, 1)).tolist() == [True, False, False]
