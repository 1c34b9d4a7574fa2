"""Paste objects from other training frames into a scene."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from pcdet_lite.data.augment.gt_database import GTDatabase
from pcdet_lite.data.augment.transforms import overlap
from pcdet_lite.data.classes import ClassSelection
from pcdet_lite.data.settings import Pasting
from pcdet_lite.processing.crop import box_of_points
from pcdet_lite.structures import Boxes, DataSpec, Scene
from pcdet_lite.structures.geometry import in_range, rotate_z, wrap_angle

GROUND_SAMPLE, STRAY_POINTS = 1000, 3  # a few of the sampled points may be reflections below the ground
STEEPEST = 0.08  # slope of the ground
FLOATING = 0.15  # of an object's height


class GTSampler:
    """Fills each class up to its quota. A class with no object in the database is passed over."""

    def __init__(
        self,
        database: GTDatabase,
        selection: ClassSelection,
        quotas: Mapping[str, int],
        spec: DataSpec,
        settings: Pasting,
    ) -> None:
        self.database, self.quotas, self.settings, self.chip_range = database, quotas, settings, spec.chip_range
        boxes = database.boxes
        names, name_index = np.unique(boxes.names, return_inverse=True)
        labels = selection.labels(names.tolist())[name_index]
        usable = (np.diff(database.offsets) >= settings.min_points) & ~boxes.ignore
        usable &= in_range(boxes.geometry[:, :2], spec.point_range)
        self.pools = {name: np.flatnonzero(usable & (labels == label)) for label, name in enumerate(selection.classes)}

    def __call__(
        self, scene: Scene, obstacles: np.ndarray, ground_plane: Sequence[float] | None, rng: np.random.Generator
    ) -> Scene:
        present = scene.boxes or Boxes.of()
        objects, boxes = self._draw(present, rng)
        turns = rng.uniform(-self.settings.turn, self.settings.turn, len(boxes))
        boxes = _turned(boxes, turns)
        if self.chip_range is not None:
            # An object's own place is seldom in the chip at hand, so it gets a new one.
            room = self.chip_range[3] - np.hypot(*boxes.geometry[:, 3:5].T) / 2
            boxes.geometry[:, :2] = rng.uniform(-1, 1, (len(boxes), 2)) * room.clip(min=0)[:, None]
            boxes.geometry[:, 2] = _ground_anywhere(scene.xyz, boxes.geometry) + boxes.geometry[:, 5] / 2
        free = np.flatnonzero(np.isfinite(boxes.geometry[:, 2]))
        free = free[_first_come(boxes.geometry[free], obstacles)]
        if not len(free):
            return scene
        objects, boxes, turns = objects[free], boxes[free], turns[free]
        if self.settings.on_ground and self.chip_range is None:
            boxes.geometry[:, 2] = _ground(scene.xyz, boxes.geometry, ground_plane) + boxes.geometry[:, 5] / 2

        parts = [self.database.points(index) for index in objects]
        points, owner = np.concatenate(parts), np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        xyz = rotate_z(points[:, :3], turns.astype(np.float32)[owner]) + boxes.geometry[:, :3].astype(np.float32)[owner]
        scene = scene.take(box_of_points(scene.xyz, boxes.geometry) < 0)
        features = {
            name: np.concatenate([column, pasted])
            for (name, column), pasted in zip(scene.features.items(), points[:, 3:].T, strict=True)
        }
        return replace(
            scene,
            xyz=np.concatenate([scene.xyz, xyz]),
            features=features,
            boxes=Boxes.concatenate([present, boxes]),
            point_labels=None,
        )

    def _draw(self, present: Boxes, rng: np.random.Generator) -> tuple[np.ndarray, Boxes]:
        """Database indices, and their boxes under the names being learned."""
        objects, names = [np.zeros(0, np.int64)], []
        for name, pool in self.pools.items():
            count = int(np.clip(self.quotas.get(name, 0) - (present.names == name).sum(), 0, len(pool)))
            objects.append(pool[rng.choice(len(pool), count, replace=False)])
            names += [name] * count
        drawn = np.concatenate(objects)
        return drawn, replace(self.database.boxes[drawn], names=np.array(names, str))


def _turned(boxes: Boxes, angles: np.ndarray) -> Boxes:
    """Around the sensor, an object still shows the side that was scanned, at the same density."""
    geometry = boxes.geometry.copy()
    geometry[:, :2] = rotate_z(geometry[:, :2], angles)
    geometry[:, 6] = wrap_angle(geometry[:, 6] + angles)
    return replace(boxes, geometry=geometry, velocity=rotate_z(boxes.velocity, angles))


def _first_come(candidates: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Indices of the candidates that meet neither a present box nor a candidate accepted before them."""
    blocked = np.count_nonzero(overlap(candidates, present), axis=1) > 0
    accepted = []
    for index, meets in enumerate(overlap(candidates, candidates)):
        if not blocked[index]:
            accepted.append(index)
            blocked |= meets
    return np.array(accepted, np.int64)


def _ground(xyz: np.ndarray, boxes: np.ndarray, plane: Sequence[float] | None) -> np.ndarray:
    """[M] the ground's height under each box: the plane, else the lowest point nearby, else the box's own bottom."""
    if plane is not None:
        return boxes[:, :2] @ np.asarray(plane[:2]) + plane[2]
    bottom = boxes[:, 2] - boxes[:, 5] / 2
    around = boxes.copy()
    around[:, 2] = bottom
    around[:, 3:5] += boxes[:, 5:6]
    return _lowest(xyz, around, otherwise=bottom)


def _ground_anywhere(xyz: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """[M] for boxes whose height says nothing: the lowest point above or below each.

    It is NaN where nothing was scanned, and where that point lies well above the ground nearby, as on a wall or a tree.
    """
    columns = boxes.copy()
    columns[:, 2], columns[:, 5] = 0, 2 * np.abs(xyz[:, 2]).max() + 1
    columns[:, 3:5] += boxes[:, 5:6]
    lowest, sample = _lowest(xyz, columns, otherwise=np.nan), xyz[:: len(xyz) // GROUND_SAMPLE + 1]
    distances = np.hypot(*(sample[:, None, axis] - boxes[:, axis].astype(np.float32) for axis in (0, 1)))
    is_below = sample[:, 2:] + STEEPEST * distances + FLOATING * boxes[:, 5] < lowest
    return np.where(is_below.sum(axis=0) > STRAY_POINTS, np.nan, lowest)


def _lowest(xyz: np.ndarray, boxes: np.ndarray, otherwise: np.ndarray | float) -> np.ndarray:
    owner = box_of_points(xyz, boxes)
    lowest = np.full(len(boxes), np.inf, np.float32)
    np.minimum.at(lowest, owner[owner >= 0], xyz[owner >= 0, 2])
    return np.where(np.isfinite(lowest), lowest, otherwise)
