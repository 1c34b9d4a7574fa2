"""Rigid poses as `[..., 7]` arrays: a translation `x y z`, then a unit quaternion `w x y z`. All broadcast."""

import numpy as np


def make_pose(translation: np.ndarray, quaternion: np.ndarray) -> np.ndarray:
    return np.concatenate([translation, quaternion / np.linalg.norm(quaternion, axis=-1, keepdims=True)], axis=-1)


def upright_pose(translation: np.ndarray, yaw: np.ndarray) -> np.ndarray:
    zero = np.zeros_like(yaw)
    return make_pose(translation, np.stack([np.cos(yaw / 2), zero, zero, np.sin(yaw / 2)], axis=-1))


def rotate(pose: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Turn `[..., 3]` vectors, without the translation."""
    twist = 2 * np.cross(pose[..., 4:], vectors)
    return vectors + pose[..., 3:4] * twist + np.cross(pose[..., 4:], twist)


def compose(outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
    """The pose that applies `inner`, then `outer`."""
    w, v, inner_w, inner_v = outer[..., 3:4], outer[..., 4:], inner[..., 3:4], inner[..., 4:]
    return np.concatenate(
        [
            rotate(outer, inner[..., :3]) + outer[..., :3],
            w * inner_w - (v * inner_v).sum(axis=-1, keepdims=True),
            w * inner_v + inner_w * v + np.cross(v, inner_v),
        ],
        axis=-1,
    )


def invert(pose: np.ndarray) -> np.ndarray:
    inverse = pose * [1, 1, 1, 1, -1, -1, -1]
    inverse[..., :3] = -rotate(inverse, pose[..., :3])
    return inverse


def heading(pose: np.ndarray) -> np.ndarray:
    """The yaw of the pose's x axis, seen from above."""
    forward = rotate(pose, np.array([1.0, 0, 0]))
    return np.arctan2(forward[..., 1], forward[..., 0])


def as_matrix(pose: np.ndarray) -> np.ndarray:
    """[4, 4] of one pose."""
    return np.vstack([np.column_stack([rotate(pose, np.eye(3)).T, pose[:3]]), [0, 0, 0, 1]])
