"""Bring a cloud, as its file holds it, to finite float32 coordinates."""

from dataclasses import replace

import numpy as np

from pcdet_lite.structures import Scene
from pcdet_lite.structures.geometry import relative_to
from pcdet_lite.structures.integers import ceil_div

GROUND_PERCENTILE = 10
CENTRE_SAMPLE = 20_000


def real_returns(scene: Scene) -> np.ndarray:
    """[N] which points were measured. Sensors write a missed return as NaN, or as exactly 0, 0, 0 in the file."""
    x, y, z = scene.xyz.T
    real = np.ones(len(scene), bool) if scene.origin.any() else (x != 0) | (y != 0) | (z != 0)
    for column in (x, y, z, *scene.features.values()):
        real &= np.isfinite(column)
    return real


def drop_missed(scene: Scene) -> Scene:
    real = real_returns(scene)
    return scene if real.all() else scene.take(real)


def cloud_centre(xyz: np.ndarray) -> np.ndarray:
    """[3] float64: a cloud's median in x and y, which lies near its sensor if it has one, and its ground in z."""
    if len(xyz) == 0:
        return np.zeros(3)
    sample = xyz[:: ceil_div(len(xyz), CENTRE_SAMPLE)].astype(np.float64)
    return np.append(np.median(sample[:, :2], axis=0), np.percentile(sample[:, 2], GROUND_PERCENTILE))


def move_origin(scene: Scene, origin: np.ndarray) -> Scene:
    """The same scene, in float32, as seen from `origin`. The subtraction is exact for map coordinates."""
    xyz = np.empty(scene.xyz.shape, np.float32)
    np.subtract(scene.xyz, origin, out=xyz, dtype=np.float64, casting="same_kind")
    boxes = scene.boxes
    if boxes is not None:
        boxes = replace(boxes, geometry=relative_to(boxes.geometry, origin))
    return replace(scene, xyz=xyz, boxes=boxes, origin=scene.origin + origin)


def recentre(scene: Scene, on_cloud: bool) -> Scene:
    """The real returns in float32: around its own centre, or else around the file's origin."""
    scene = drop_missed(scene)
    if on_cloud:
        return move_origin(scene, cloud_centre(scene.xyz))
    return replace(scene, xyz=scene.xyz.astype(np.float32, copy=False))
