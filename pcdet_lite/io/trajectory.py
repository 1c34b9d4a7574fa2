"""Poses over time."""

import numpy as np
from scipy.spatial.transform import Rotation

MAX_GAP = 10**9  # nanoseconds between two poses, beyond which they say nothing of the time between


class Trajectory:
    """Poses `[K, 7]` as `x y z qx qy qz qw`, at `[K]` stamps in nanoseconds. Those that are no pose are left out."""

    def __init__(self, stamps: np.ndarray, poses: np.ndarray) -> None:
        (rows,) = (np.isfinite(poses).all(axis=1) & poses[:, 3:].any(axis=1)).nonzero()
        rows = rows[np.argsort(stamps[rows], kind="stable")]
        self.stamps, self.poses = stamps[rows], poses[rows]

    def at(self, stamp: int) -> np.ndarray | None:
        """[4, 4] between the poses before and after the stamp. None if there are not both."""
        after = int(np.searchsorted(self.stamps, stamp, side="right"))
        if after and self.stamps[after - 1] == stamp:
            return pose_matrix(self.poses[after - 1])
        if not 0 < after < len(self.stamps) or (gap := self.stamps[after] - self.stamps[after - 1]) > MAX_GAP:
            return None
        (first, second), share = self.poses[after - 1 : after + 1], (stamp - self.stamps[after - 1]) / gap
        start, end = Rotation.from_quat(first[3:]), Rotation.from_quat(second[3:])
        turn = start * Rotation.from_rotvec((start.inv() * end).as_rotvec() * share)
        return pose_matrix(np.r_[first[:3] + share * (second[:3] - first[:3]), turn.as_quat()])


def pose_matrix(pose: np.ndarray) -> np.ndarray:
    """[4, 4] from `x y z qx qy qz qw`."""
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_quat(pose[3:]).as_matrix(), pose[:3]
    return matrix
