import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from pcdet_lite.structures import poses


def matrix(pose):
    return np.block([[Rotation.from_quat(np.roll(pose[3:], -1)).as_matrix(), pose[:3, None]], [np.eye(4)[3:]]])


@given(seed=st.integers(0, 1000))
def test_poses_act_as_their_matrices_do(seed):
    rng = np.random.default_rng(seed)
    a, b = poses.make_pose(rng.normal(0, 100, (2, 3)), rng.normal(size=(2, 4)))
    np.testing.assert_allclose(
        matrix(poses.compose(poses.invert(a), b)), np.linalg.inv(matrix(a)) @ matrix(b), atol=1e-9
    )
    np.testing.assert_allclose(poses.heading(a), Rotation.from_matrix(matrix(a)[:3, :3]).as_euler("ZYX")[0], atol=1e-9)
