"""Cut spheres out of a scene: one to learn on, or enough to cover it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from pcdet_lite.processing.grid_index import GridIndex
from pcdet_lite.processing.model_input import EVALUATION_SEED
from pcdet_lite.processing.recentre import move_origin
from pcdet_lite.structures import Scene

GROUND_PERCENTILE = 1
CORE = 0.8  # of the radius. Points beyond it lack context, so another sphere must cover them.


@dataclass(frozen=True)
class Sphere:
    scene: Scene  # around x = y = 0
    rows: np.ndarray  # [n] its points in the scene that it was cut from
    centrality: np.ndarray  # [n] from 1 at the centre to 0 at the rim: 1 − d² / radius²


def cut_sphere(scene: Scene, centre: np.ndarray, radius: float, own_ground: bool, limit: int | None = None) -> Sphere:
    """With `own_ground`, heights count from the ground below the sphere. It shrinks to hold no more than `limit`."""
    centre, (x, y, z) = centre.astype(np.float32), scene.xyz.T
    with np.errstate(over="ignore"):  # a stray point is infinitely far
        level = np.square(x - centre[0]) + np.square(y - centre[1])
        column = np.flatnonzero(level < radius**2)
        squared = level[column] + np.square(z[column] - centre[2])
    rim = radius**2
    if limit is not None and len(column) > limit:
        rim = min(rim, np.partition(squared, limit)[limit])
    inside = squared < rim
    ground = np.percentile(z[column], GROUND_PERCENTILE) if own_ground and len(column) else 0.0
    sphere = move_origin(scene.take(column[inside]), np.array([*centre[:2], ground], np.float64))
    return Sphere(sphere, column[inside], 1 - squared[inside] / rim)


def cover_with_spheres(
    scene: Scene, wanted: np.ndarray, radius: float, own_ground: bool, limit: int
) -> Iterator[Sphere]:
    """Spheres until each of the `wanted` points lies in the core of one. Each is centred on a point not yet covered."""
    columns, waiting = GridIndex(scene.xyz, radius), np.zeros(len(scene), bool)
    waiting[wanted] = True
    for point in np.random.default_rng(EVALUATION_SEED).permutation(np.flatnonzero(waiting)).tolist():
        if waiting[point]:
            near = columns.around(scene.xyz[point])
            sphere = cut_sphere(scene.take(near), scene.xyz[point], radius, own_ground, limit)
            sphere = replace(sphere, rows=near[sphere.rows])
            waiting[sphere.rows[sphere.centrality > 1 - CORE**2]] = False
            yield sphere
