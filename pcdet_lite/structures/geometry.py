"""Plain geometry of points and `x y z l w h yaw` boxes, in NumPy."""

from collections.abc import Sequence

import numpy as np

# The bottom face counter-clockwise from the front left, then the top face in the same order.
CORNER_SIGNS = tuple((x, y, z) for z in (-1, 1) for x, y in ((1, 1), (-1, 1), (-1, -1), (1, -1)))


def wrap_angle(angle: np.ndarray) -> np.ndarray:
    """The same angles in [-π, π)."""
    return (angle + np.pi) % (2 * np.pi) - np.pi


def rotate_z(vectors: np.ndarray, angle: np.ndarray | float) -> np.ndarray:
    """Turn `[..., 2 or 3]` vectors counter-clockwise about z. `angle` broadcasts against `[...]`."""
    cos, sin = np.cos(angle), np.sin(angle)
    turned = vectors.copy()
    turned[..., 0] = cos * vectors[..., 0] - sin * vectors[..., 1]
    turned[..., 1] = sin * vectors[..., 0] + cos * vectors[..., 1]
    return turned


def relative_to(boxes: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """[M, 7] as seen from `origin` [3]."""
    return boxes - np.append(origin, np.zeros(4))


def box_corners(boxes: np.ndarray) -> np.ndarray:
    """[M, 7] -> [M, 8, 3], in the order of CORNER_SIGNS."""
    local = np.array(CORNER_SIGNS) * boxes[:, None, 3:6] / 2
    return rotate_z(local, boxes[:, None, 6]) + boxes[:, None, :3]


def box_aabbs(boxes: np.ndarray) -> np.ndarray:
    """[M, 7] -> [M, 4] x and y min, x and y max."""
    corners = box_corners(boxes)[:, :4, :2]
    return np.concatenate([corners.min(axis=1), corners.max(axis=1)], axis=1)


def in_range(points: np.ndarray, point_range: Sequence[float]) -> np.ndarray:
    """[N] whether each row of `[N, 2 or 3]` lies in `xyz min, xyz max`. The upper faces and NaN are outside."""
    inside = np.ones(len(points), bool)
    for axis in range(points.shape[1]):
        column = points[:, axis]
        inside &= (column >= point_range[axis]) & (column < point_range[axis + 3])
    return inside


def bounds_of(xyz: np.ndarray) -> tuple[float, ...]:
    """`xyz min, xyz max` of `[N, 3]`, or zeros if there is no point."""
    if not len(xyz):
        return (0.0,) * 6
    return tuple(float(extreme(column)) for extreme in (np.min, np.max) for column in xyz.T)
