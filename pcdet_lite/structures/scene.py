"""What a dataset reads: one cloud and its labels, in NumPy."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from pcdet_lite.structures.detections import Detections

UNLABELLED = -1
NO_TRACK = -1


def join_track_ids(parts: Sequence[Boxes] | Sequence[Detections]) -> np.ndarray | None:
    """The parts' ids end to end, with NO_TRACK for a part that has none. None if no part has any."""
    if all(part.track_ids is None for part in parts):
        return None
    return np.concatenate([np.full(len(p), NO_TRACK) if p.track_ids is None else p.track_ids for p in parts])


@dataclass(frozen=True)
class Boxes:
    """The M labelled objects of one frame. `Boxes.of` builds them from lists.

    Args:
        geometry: `[M, 7]` float64 x y z l w h yaw: the centre, `l` along the heading, and radians from +x towards +y.
        names: `[M]` str, the classes.
        ignore: `[M]` bool; such a box is neither an object nor background.
        velocity: `[M, 2]` float64 vx and vy per second; NaN where unknown.
        track_ids: `[M]` int64, an object's id throughout its sequence, or `NO_TRACK`.
    """

    geometry: np.ndarray
    names: np.ndarray
    ignore: np.ndarray
    velocity: np.ndarray
    track_ids: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        geometry: ArrayLike = (),
        names: ArrayLike = (),
        ignore: ArrayLike | None = None,
        velocity: ArrayLike | None = None,
        track_ids: ArrayLike | None = None,
    ) -> Boxes:
        """Build from lists or arrays. With no argument: a frame that is labelled and holds nothing."""
        rows = np.asarray(geometry, np.float64).reshape(-1, 7)
        return cls(
            rows,
            np.asarray(names, str).reshape(len(rows)),
            np.zeros(len(rows), bool) if ignore is None else np.asarray(ignore, bool),
            np.full((len(rows), 2), np.nan) if velocity is None else np.asarray(velocity, np.float64).reshape(-1, 2),
            None if track_ids is None else np.asarray(track_ids, np.int64).reshape(len(rows)),
        )

    @classmethod
    def concatenate(cls, parts: Sequence[Boxes]) -> Boxes:
        parts = parts or [cls.of()]
        return cls(
            np.concatenate([part.geometry for part in parts]),
            np.concatenate([part.names for part in parts]),
            np.concatenate([part.ignore for part in parts]),
            np.concatenate([part.velocity for part in parts]),
            join_track_ids(parts),
        )

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Boxes:
        """The inverse of `to_arrays`. Other entries of `arrays` are passed over."""
        return cls(**{own.name: arrays[own.name] for own in fields(cls) if own.name in arrays})

    def to_arrays(self) -> dict[str, np.ndarray]:
        """The fields that are set, by name."""
        return {name: array for name, array in vars(self).items() if array is not None}

    def __len__(self) -> int:
        return len(self.geometry)

    def __getitem__(self, rows: np.ndarray | slice) -> Boxes:
        return Boxes(**{name: array[rows] for name, array in self.to_arrays().items()})


@dataclass(frozen=True)
class Scene:
    """One cloud with z up, and its labels.

    Args:
        frame_id: Names it in messages and results.
        xyz: `[N, 3]` in the file's unit; float32, or float64 until map coordinates are recentred.
        features: Other columns by name, each `[N]`.
        boxes: None means not labelled, which differs from holding no object.
        point_labels: `[N]` integer indices into the dataset's `point_classes`, or `UNLABELLED`.
        origin: `[3]` float64. Added to a point or to a box's centre, it gives the file's coordinates.
        timestamp: In seconds, for a scan of a sequence.
        pose: `[4, 4]` float64, from the file's coordinates to the sequence's fixed frame.
    """

    frame_id: str
    xyz: np.ndarray
    features: dict[str, np.ndarray] = field(default_factory=dict)
    boxes: Boxes | None = None
    point_labels: np.ndarray | None = None
    origin: np.ndarray = field(default_factory=lambda: np.zeros(3))
    timestamp: float | None = None
    pose: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.xyz)

    def take(self, points: np.ndarray) -> Scene:
        """The scene with only these points, given as indices or as a mask."""
        rows = np.flatnonzero(points) if points.dtype == bool else points
        return replace(
            self,
            xyz=self.xyz.take(rows, axis=0),
            features={name: column.take(rows) for name, column in self.features.items()},
            point_labels=None if self.point_labels is None else self.point_labels.take(rows),
        )
