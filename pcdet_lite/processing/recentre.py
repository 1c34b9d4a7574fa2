"""Bring a cloud, as its file holds it, to finite float32 coordinates."""

from dataclasses import replace

import numpy as np

from pcdet_lite.structures import Scene
from pcdet_lite.structures.geometry import relative_to
from pcdet_lite.structures.integers import ceil_div

GROUND_PERCENTILE = 10
CENTRE_SAMPLE = 20_000


def finite_points(scene: Scene) -> np.ndarray:
    """[N] which points have finite coordinates and features. Organised clouds mark a missing return with NaN."""
    finite = np.ones(len(scene), bool)
    for column in (*scene.xyz.T, *scene.features.values()):
        finite &= np.isfinite(column)
    return finite


def drop_non_finite(scene: Scene) -> Scene:
    finite = finite_points(scene)
    return scene if finite.all() else scene.take(finite)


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
    """A finite float32 scene: around its own centre, or else around the file's origin."""
    scene = drop_non_finite(scene)
    if on_cloud:
        return move_origin(scene, cloud_centre(scene.xyz))
    return replace(scene, xyz=scene.xyz.astype(np.float32, copy=False))
