"""Test how the boxes are read: under the true convention they hold the most points that stand above the ground."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from pcdet_lite.data.cache import cached_arrays
from pcdet_lite.data.datasets.base import Dataset
from pcdet_lite.data.loading import parallel_map
from pcdet_lite.processing.recentre import recentre
from pcdet_lite.structures.geometry import rotate_z
from pcdet_lite.structures.integers import ceil_div

MOST_FRAMES, MOST_BOXES, MOST_POINTS = 64, 20, 5000  # boxes of a frame, and points around a box
FEWEST_POINTS = 10  # in a box, under its best reading
GROUND_PERCENTILE, GROUND_SHARE = 5, 0.1  # the ground is this share of a box's height thick
DIFFERENT, CLEAR_GAIN, CLEAR_SCORE = 0.02, 0.08, 3.5  # two shares of a box's points, and standard errors


@dataclass(frozen=True)
class ConventionEvidence:
    overrides: list[str]  # that select each reading; the first is the present one, and empty
    shares: np.ndarray  # [boxes, readings] the points in each box, as a share of its best reading's

    @classmethod
    def of(
        cls, dataset: Dataset, frames: Sequence[str], cache_dir: str | None, workers: int
    ) -> ConventionEvidence | None:
        """`frames` hold boxes. None, if the dataset's convention is fixed."""
        if not frames or not (rivals := list(dataset.rival_boxes(frames[0]))):
            return None
        sample = frames[:: ceil_div(len(frames), MOST_FRAMES)]

        def count() -> dict[str, np.ndarray]:
            parts = parallel_map(partial(_count_frame, dataset), sample, workers, "Testing the box convention")
            boxes, counts = map(np.concatenate, zip(*parts, strict=True))
            # A parked car is one piece of evidence, however many frames show it.
            return {"counts": counts[np.unique(boxes, axis=0, return_index=True)[1]]}

        counts = cached_arrays(cache_dir, "conventions", dataset.cache_key(sample), count)["counts"]
        counts = counts[counts.max(axis=1) >= FEWEST_POINTS]
        return cls(["", *rivals], counts / counts.max(axis=1, keepdims=True))

    def better_reading(self) -> int | None:
        """The reading with the fewest changes that is clearly better than the present one, and than which none is."""
        readings = range(len(self.overrides))
        better = [reading for reading in readings if self._beats(reading, 0)]
        return next((reading for reading in better if not any(self._beats(other, reading) for other in better)), None)

    def _beats(self, first: int, second: int) -> bool:
        gains = self.shares[:, first] - self.shares[:, second]
        gains = gains[np.abs(gains) > DIFFERENT]  # a negated yaw leaves a box along the road as it was
        if len(gains) < 2 or gains.mean() < CLEAR_GAIN:
            return False
        # A few boxes may agree by chance, so their spread counts as no less than this.
        spread = max(gains.std(ddof=1), 2 * CLEAR_GAIN)
        return bool(gains.mean() > CLEAR_SCORE * spread / np.sqrt(len(gains)))


def _count_frame(dataset: Dataset, frame: str) -> tuple[np.ndarray, np.ndarray]:
    """[M, 7] some of a frame's boxes, and [M, readings] the points in them."""
    raw = dataset.read(frame)
    assert raw.boxes is not None
    scene, rows = recentre(raw, on_cloud=True), slice(None, None, ceil_div(len(raw.boxes), MOST_BOXES))
    readings = np.stack([boxes.geometry[rows] for boxes in (raw.boxes, *dataset.rival_boxes(frame).values())], axis=1)
    readings[..., :3] -= scene.origin
    return raw.boxes.geometry[rows], np.array([count_readings(scene.xyz, box) for box in readings])


def count_readings(xyz: np.ndarray, readings: np.ndarray) -> np.ndarray:
    """[readings] from `[readings, 7]`, all with one x, y and height. A sunken box must not gain by the ground."""
    x, y, z, length, width, height, _ = readings[0].tolist()
    reach = np.hypot(length, width) / 2 + GROUND_SHARE * height
    near = xyz[np.abs(xyz[:, 0] - x) < reach]
    near = near[(np.abs(near[:, 1] - y) < reach) & (np.abs(near[:, 2] - z) < 1.5 * height)]
    if not len(near):
        return np.zeros(len(readings), np.int64)
    near = near[near[:, 2] > np.percentile(near[:, 2], GROUND_PERCENTILE) + GROUND_SHARE * height]
    near = near[:: len(near) // MOST_POINTS + 1]
    local = rotate_z(near - readings[:, None, :3], -readings[:, None, 6])
    return (np.abs(local) <= readings[:, None, 3:6] / 2).all(axis=2).sum(axis=1)
