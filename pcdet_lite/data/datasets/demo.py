"""Generated street scenes, so that everything runs with no dataset at hand."""

import copy
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import NonNegativeInt, PositiveInt

from pcdet_lite.data.datasets.base import Dataset
from pcdet_lite.data.datasets.virtual_lidar import SENSOR_HEIGHT, Solid, scan
from pcdet_lite.structures import Boxes, Scene
from pcdet_lite.structures.geometry import rotate_z

POINT_CLASSES = ("Ground", "Building", "Vegetation", "Pole", "Car", "Pedestrian", "Cyclist")
OBJECT_CLASSES = ("Car", "Pedestrian", "Cyclist")
STREET_RADIUS = 24.0
PLACING_TRIES = 20


class Kind(NamedTuple):
    size: tuple[float, float, float]  # the usual l, w, h
    counts: tuple[int, int]  # in one scene
    parts: list[tuple[float, float, float, float, float, bool]]  # x, z, l, w, h in shares of its box; whether rounded


KINDS = {
    "Building": Kind((11.0, 5.0, 4.5), (2, 5), [(0, 0, 1, 1, 1, False)]),
    "Car": Kind((4.2, 1.8, 1.55), (5, 11), [(0, -0.15, 1, 1, 0.5, False), (-0.1, 0.3, 0.55, 0.9, 0.4, False)]),
    "Cyclist": Kind(
        (1.8, 0.65, 1.75),
        (2, 5),
        [(0, -0.25, 1, 0.3, 0.5, False), (-0.1, 0.1, 0.4, 1, 0.6, True), (0.05, 0.42, 0.16, 0.4, 0.16, True)],
    ),
    "Pedestrian": Kind((0.7, 0.8, 1.75), (3, 7), [(0, -0.08, 0.8, 1, 0.84, True), (0, 0.42, 0.36, 0.32, 0.16, True)]),
    "Vegetation": Kind((2.4, 2.0, 1.6), (4, 9), [(0, -0.1, 1, 1, 1.2, True)]),
    "Pole": Kind((0.25, 0.25, 4.0), (3, 8), [(0, 0, 1, 1, 1, False)]),
}


class Demo(Dataset):
    """Generated streets: a 48-beam lidar among cars, pedestrians, cyclists and clutter, with boxes and point labels.

    Args:
        train_frames: How many frames train.
        val_frames: How many validate, and how many test.
    """

    point_classes = POINT_CLASSES

    def __init__(self, train_frames: PositiveInt = 200, val_frames: NonNegativeInt = 24) -> None:
        self._splits = {
            split: [f"{split}_{index:04d}" for index in range(count)]
            for split, count in (("train", train_frames), ("val", val_frames), ("test", val_frames))
        }

    def frames(self) -> list[str]:
        return [frame for frames in self._splits.values() for frame in frames]

    def splits(self) -> dict[str, list[str]]:
        return self._splits

    def files(self, frames: object) -> list[Path]:
        return []

    def read(self, frame: str) -> Scene:
        return copy.deepcopy(_street(frame))  # a user's transform may write into it


@lru_cache(maxsize=256)
def _street(frame: str) -> Scene:
    rng = np.random.default_rng(list(frame.encode()))
    slope = rng.normal(0, 0.01, 2)
    names, boxes = _place(rng, lambda xy: xy @ slope - SENSOR_HEIGHT)

    solids, owners = [], []
    for index, (name, box) in enumerate(zip(names, boxes, strict=True)):
        for x, z, *size, rounded in KINDS[name].parts:
            centre = box[:3] + rotate_z(np.array([x, 0.0, z]) * box[3:6], box[6])
            # Slightly inside the box, so that noise leaves few of an object's points outside its label.
            solids.append(Solid(centre, np.array(size) * box[3:6] * 0.96, box[6], bool(rounded)))
            owners.append(index)
    xyz, solid_hit = scan(solids, slope, rng)

    owner = np.array([*owners, len(names)])[solid_hit]  # the ground is last
    point_labels = np.array([POINT_CLASSES.index(name) for name in [*names, "Ground"]])[owner]
    leaves = point_labels == POINT_CLASSES.index("Vegetation")
    xyz[leaves] += rng.normal(0, 0.08, (leaves.sum(), 3))
    intensity = (np.append(rng.uniform(0.1, 0.8, len(names)), 0.25)[owner] + rng.normal(0, 0.05, len(xyz))).clip(0, 1)
    seen = np.isin(names, OBJECT_CLASSES) & (np.bincount(owner, minlength=len(names) + 1)[:-1] > 0)
    return Scene(
        frame,
        xyz.astype(np.float32),
        {"intensity": intensity.astype(np.float32)},
        Boxes.of(boxes, names)[seen],
        point_labels.astype(np.int16),
    )


def _place(rng: np.random.Generator, ground: Callable[[np.ndarray], float]) -> tuple[list[str], np.ndarray]:
    """Names and boxes that stand on the ground, clear of each other and of the sensor."""
    names, boxes = [], []
    circles = np.array([[0.0, 0.0, 2.5]])  # x, y, radius
    for name, (usual_size, counts, _) in KINDS.items():
        nearest = 0.75 * STREET_RADIUS if name == "Building" else 3.0
        for _ in range(rng.integers(*counts)):
            size = usual_size * rng.uniform(0.88, 1.12, 3)
            radius = np.hypot(*size[:2]) / 2
            places = rotate_z(
                np.outer(rng.uniform(nearest, STREET_RADIUS, PLACING_TRIES), [1, 0]),
                rng.uniform(-np.pi, np.pi, PLACING_TRIES),
            )
            gaps = np.linalg.norm(places[:, None] - circles[:, :2], axis=2) - circles[:, 2]
            for xy in places[(gaps > radius).all(axis=1)][:1]:
                circles = np.vstack([circles, [*xy, radius]])
                names.append(name)
                boxes.append([*xy, ground(xy) + size[2] / 2, *size, rng.uniform(-np.pi, np.pi)])
    return names, np.array(boxes)
