"""An online tracker for the boxes of any detector."""

import math

import numpy as np
from numpy.typing import ArrayLike

from pcdet_lite.structures import Detections, UserError
from pcdet_lite.structures.geometry import wrap_angle
from pcdet_lite.tracking.association import associate
from pcdet_lite.tracking.motion import SENSOR_SPEED, Tracks

UNCONFIRMED_AGE = 0.3  # seconds that a track which was never reported waits for its next box


class Tracker:
    """Gives each object an id that it keeps from scan to scan. It is online: it never looks ahead.

    Boxes move by the model's velocities where it has any, as in CenterPoint (Yin et al., 2021), and a Kalman filter
    follows the rest of their motion. Gates follow from the boxes' sizes and the time step, in any unit of length.
    Use one tracker for each sequence.

    Args:
        score_threshold: A track is reported once one of its boxes scores this much, from 0 to 1. Weaker boxes keep
            it alive. It may also be `[classes]`, one for each class.
        max_age: The seconds after which a track that gets no box is forgotten.

    Example:
        >>> tracker = Tracker(score_threshold=0.5)
        >>> for number, scan in enumerate(scans):
        ...     objects = tracker.update(model.predict(scan), time=number / 10)
    """

    def __init__(self, score_threshold: ArrayLike = 0.3, max_age: float = 3.0) -> None:
        self.score_threshold, self.max_age = np.asarray(score_threshold, np.float32), max_age
        self._tracks = Tracks.start(Detections.empty(()), posed=False)
        self._time: float | None = None
        self._pose: np.ndarray | None = None
        self._posed = False  # whether the tracks' velocities are over the ground
        self._last_id = 0

    def update(self, detections: Detections, time: float, pose: ArrayLike | None = None) -> Detections:
        """Take the next scan's boxes.

        Args:
            detections: All that the detector found, weak boxes included, in the scan's frame.
            time: The scan's, in seconds. It may repeat or go back.
            pose: `[4, 4]` from the scan's frame to a fixed one. None if it is not known.

        Returns:
            The confirmed objects in the scan's frame, best first, with `track_ids` from 1 up. Their boxes are
            smoothed. Their `velocity` is per second: over the ground with poses, and otherwise relative to the sensor.
        """
        pose = None if pose is None else np.array(pose, np.float64)
        if not math.isfinite(time) or (pose is not None and not (pose.shape == (4, 4) and np.isfinite(pose).all())):
            raise UserError(f"A tracker needs a finite time and a finite 4 × 4 pose or None, not {time} and {pose}.")
        step = 0.0 if self._time is None else time - self._time
        self._advance(step, pose)
        self._time = time

        tracks, seen = self._tracks, Tracks.start(detections, self._posed)
        seen = seen[np.isfinite(seen.table).all(axis=1) & (seen.sizes > 0).all(axis=1)]
        threshold = self.score_threshold[seen.labels.astype(int)] if self.score_threshold.ndim else self.score_threshold
        is_strong = seen.scores.astype(np.float32) >= threshold
        rows, columns, residuals = associate(tracks, seen, step, is_strong)
        matched = tracks[rows]
        matched.correct(seen[columns], residuals)
        if not self._posed and len(matched):  # most objects stand still, so their median is the sensor's own motion
            seen.velocity = np.sort(matched.velocity, axis=0)[len(matched) // 2]
        seen.table[columns] = matched.table

        (confirmed,) = ((seen.ids == 0) & is_strong).nonzero()
        seen.ids[confirmed] = self._last_id + 1 + np.arange(len(confirmed))
        self._last_id += len(confirmed)
        waiting = (tracks.ids > 0) | (tracks.unseen <= UNCONFIRMED_AGE)
        waiting[rows] = False
        self._tracks = Tracks(np.concatenate([seen.table, tracks.table[waiting]]))
        return _reported(seen, detections)

    def _advance(self, step: float, pose: np.ndarray | None) -> None:
        """Bring the tracks to the new scan's time and frame."""
        tracks = self._tracks = self._tracks[self._tracks.unseen + abs(step) <= self.max_age]
        posed = pose is not None and self._pose is not None
        if pose is not None and self._pose is not None:
            tracks.change_frame(np.linalg.solve(pose, self._pose))
        if posed != self._posed and self._time is not None:
            tracks.velocity_variance += tracks.scale * SENSOR_SPEED
        if step <= 0:  # the stamps are wrong, so the objects have moved by an unknown amount
            tracks.center_variance += tracks.scale / 16
        tracks.predict(step, posed)
        self._pose, self._posed = pose, posed or (self._time is None and pose is not None)


def _reported(seen: Tracks, detections: Detections) -> Detections:
    """The confirmed ones among the tracks that have a box in this scan."""
    (rows,) = (seen.ids > 0).nonzero()
    shown = seen[rows[np.argsort(-seen.scores[rows], kind="stable")]]
    shown.yaws = wrap_angle(shown.yaws)
    velocity = shown.velocity if detections.velocity is None else shown.model_velocity
    scores, labels, ids = shown.scores.astype(np.float32), shown.labels.astype(int), shown.ids.astype(int)
    return Detections(shown.boxes.copy(), scores, labels, detections.classes, velocity[:, :2].copy(), ids)
