"""What a detector returns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from pcdet_lite.structures.scene import join_track_ids

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Detections:
    """The M objects found in one cloud, best first, in the cloud's own coordinates and unit.

    Args:
        boxes: `[M, 7]` float64 x y z l w h yaw, with z at the centre and yaw in radians from +x towards +y.
        scores: `[M]` from 0 to 1.
        labels: `[M]` int64 indices into `classes`.
        classes: The names of the model's classes.
        velocity: `[M, 2]` vx and vy per second, from a model that predicts them or from a tracker.
        track_ids: `[M]` int64 from a tracker, an object's id throughout its sequence.
    """

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    classes: tuple[str, ...]
    velocity: np.ndarray | None = None
    track_ids: np.ndarray | None = None

    @classmethod
    def empty(cls, classes: tuple[str, ...]) -> Detections:
        return cls(np.zeros((0, 7)), np.zeros(0, np.float32), np.zeros(0, np.int64), classes)

    @classmethod
    def concatenate(cls, parts: Sequence[Detections]) -> Detections:
        """Of one model, and at least one part."""
        velocities = [part.velocity for part in parts if part.velocity is not None]
        return cls(
            np.concatenate([part.boxes for part in parts]),
            np.concatenate([part.scores for part in parts]),
            np.concatenate([part.labels for part in parts]),
            parts[0].classes,
            np.concatenate(velocities) if velocities else None,
            join_track_ids(parts),
        )

    @property
    def names(self) -> list[str]:
        """The class name of each box."""
        return [self.classes[label] for label in self.labels]

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, rows: np.ndarray | slice) -> Detections:
        return replace(
            self,
            boxes=self.boxes[rows],
            scores=self.scores[rows],
            labels=self.labels[rows],
            velocity=None if self.velocity is None else self.velocity[rows],
            track_ids=None if self.track_ids is None else self.track_ids[rows],
        )


@dataclass(frozen=True)
class Decoded:
    """One cloud's M boxes as a head decodes them: in the model's frame, on its device, and in any order.

    Args:
        boxes: `[M, 7]` x y z l w h yaw, with z at the centre and yaw in radians from +x towards +y.
        scores: `[M]` from 0 to 1.
        labels: `[M]` int64 indices into `data.classes`.
        velocity: `[M, 2]` vx and vy per second, from a head that predicts them.
    """

    boxes: Tensor
    scores: Tensor
    labels: Tensor
    velocity: Tensor | None = None

    def __getitem__(self, rows: Tensor) -> Decoded:
        velocity = None if self.velocity is None else self.velocity[rows]
        return Decoded(self.boxes[rows], self.scores[rows], self.labels[rows], velocity)
