"""All that a segmenter does to a scene before its network runs. It needs no weights, so a loader worker can do it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from pcdet_lite.processing.features import select_features
from pcdet_lite.processing.grid_index import GridIndex
from pcdet_lite.processing.recentre import cloud_centre, move_origin, real_returns
from pcdet_lite.processing.spheres import Sphere, cover_with_spheres
from pcdet_lite.processing.subsample import subsample
from pcdet_lite.structures import DataSpec, InputSpec, Scene

BLOCK_RADII = 24  # the side of the blocks that a scene is labelled in, which bounds the votes' memory
BATCH_SPHERES = 4  # a batch ends once it holds as many points as this many full training spheres
MOST_PREPARED = 2_000_000  # points; the spheres of a larger scene would take too much memory at once


@dataclass(frozen=True)
class Block:
    """A part of a scene, thinned to cells and covered with spheres."""

    rows: np.ndarray  # [n] the scene's points that it labels
    cell_of: np.ndarray  # [n] the cell of each
    cells: int
    batches: Iterable[list[Sphere]]


@dataclass(frozen=True)
class CoveredScene(Scene):
    blocks: tuple[Block, ...] = ()


def cover(scene: Scene, data: DataSpec, input_spec: InputSpec) -> Iterator[Block]:
    """The blocks of a scene, each cut only when it is asked for."""
    scene = select_features(replace(scene, boxes=None, point_labels=None), data)
    (real,) = real_returns(scene).nonzero()
    scene = scene if len(real) == len(scene) else scene.take(real)
    # Spheres are centred anyway, so any model can take map coordinates. Heights stay as training had them.
    scene = move_origin(scene, cloud_centre(scene.xyz) * (1, 1, data.recentre))
    assert input_spec.cell_size and input_spec.sphere_radius and input_spec.max_points
    radius, budget = input_spec.sphere_radius * data.length_scale, BATCH_SPHERES * input_spec.max_points
    for rows, own in GridIndex(scene.xyz, BLOCK_RADII * radius).blocks(margin=radius):
        cells, cell_of = subsample(scene.take(rows), input_spec.cell_size * data.length_scale)
        own &= cell_of >= 0
        spheres = cover_with_spheres(cells, cell_of[own], radius, data.recentre, budget)
        yield Block(real[rows[own]], cell_of[own], len(cells), _batches(spheres, budget))


def covered(scene: Scene, data: DataSpec, input_spec: InputSpec) -> Scene:
    """The scene with all its blocks cut, unless it is very large."""
    if len(scene) > MOST_PREPARED:
        return scene
    blocks = (replace(block, batches=list(block.batches)) for block in cover(scene, data, input_spec))
    return CoveredScene(**vars(scene), blocks=tuple(blocks))


def _batches(spheres: Iterable[Sphere], points: int) -> Iterator[list[Sphere]]:
    batch, held = [], 0
    for sphere in spheres:
        batch.append(sphere)
        if (held := held + len(sphere.rows)) >= points:
            yield batch
            batch, held = [], 0
    if batch:
        yield batch
