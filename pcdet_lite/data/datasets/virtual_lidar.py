"""A spinning lidar at the origin, cast against boxes, ellipsoids and a sloping ground."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pcdet_lite.structures.geometry import rotate_z, wrap_angle

SENSOR_HEIGHT = 1.7
MAX_DISTANCE = 30.0
RANGE_NOISE = 0.015
LOST_RETURNS = 0.03

AZIMUTHS = np.linspace(-np.pi, np.pi, 512, endpoint=False)
ELEVATIONS = np.radians(np.linspace(-15, 5, 48))
RAYS = np.stack(  # [azimuths, beams, 3] unit vectors
    np.broadcast_arrays(
        np.outer(np.cos(AZIMUTHS), np.cos(ELEVATIONS)),
        np.outer(np.sin(AZIMUTHS), np.cos(ELEVATIONS)),
        np.sin(ELEVATIONS),
    ),
    axis=-1,
)


@dataclass(frozen=True)
class Solid:
    centre: np.ndarray
    size: np.ndarray
    yaw: float
    rounded: bool  # an ellipsoid, or else a box


def scan(solids: Sequence[Solid], slope: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The first returns [N, 3], and the solid that each hit [N], with -1 for the ground."""
    descent = RAYS[..., :2] @ slope - RAYS[..., 2]
    distance = SENSOR_HEIGHT / descent.clip(min=1e-9)
    hit = np.full(distance.shape, -1)
    for index, solid in enumerate(solids):
        bearing, reach = np.arctan2(solid.centre[1], solid.centre[0]), np.hypot(*solid.size[:2]) / 2
        facing = np.abs(wrap_angle(AZIMUTHS - bearing)) <= np.arcsin(min(1.0, reach / np.hypot(*solid.centre[:2])))
        to_solid = _distance_to(solid, RAYS[facing])
        hit[facing] = np.where(to_solid < distance[facing], index, hit[facing])
        distance[facing] = np.minimum(to_solid, distance[facing])
    returned = (distance < MAX_DISTANCE) & (rng.random(distance.shape) > LOST_RETURNS)
    measured = distance[returned] + rng.normal(0, RANGE_NOISE, returned.sum())
    return RAYS[returned] * measured[:, None], hit[returned]


def _distance_to(solid: Solid, rays: np.ndarray) -> np.ndarray:
    """How far each ray travels to the solid, or infinity. In the solid's own frame it is the unit cube or sphere."""
    start, step = (rotate_z(vector, -solid.yaw) / (solid.size / 2) for vector in (-solid.centre, rays))
    with np.errstate(divide="ignore", invalid="ignore"):
        if solid.rounded:
            square, linear = (step * step).sum(axis=-1), step @ start
            enter = (-linear - np.sqrt(linear**2 - square * (start @ start - 1))) / square
            return np.where(enter > 0, enter, np.inf)
        near, far = (-np.sign(step) - start) / step, (np.sign(step) - start) / step
    enter = near.max(axis=-1)
    return np.where((enter > 0) & (enter < far.min(axis=-1)), enter, np.inf)
