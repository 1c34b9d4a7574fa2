"""The state of all tracks, and the constant-velocity Kalman filter that moves and corrects it.

Tracks are kept in the frame of the latest scan. Each is filtered along, across and above its heading, and the three
axes are taken as independent. Every noise is a multiple of the box's diagonal, so that no constant has a length unit.
"""

from __future__ import annotations

import numpy as np

from pcdet_lite.structures import Detections

# Variances along, across and up, from standard deviations in diagonals and seconds. A car's diagonal is about 4.6 m.
CENTER_NOISE = np.square([0.056, 0.035, 0.028])  # of a detected centre
SPEED = np.square([2.5, 1.0, 0.1])  # of an object seen for the first time
MODEL_SPEED_ERROR = np.square([0.5, 0.5, 0.1])  # takes the place of SPEED where the model gives a velocity
ACCELERATION = np.square([0.35, 0.21, 0.07])  # the change of velocity within a second
# What the sensor's own motion adds to those, where no pose tells it.
SENSOR_SPEED = np.square([2.0, 2.0, 0.1])
SENSOR_ACCELERATION = np.square([1.0, 1.0, 0.14])

MEMORY = 10  # boxes that a track's size and heading are averaged over
YAW_GAIN = 0.7


class _Columns:
    """A named view of `Tracks.table`."""

    def __init__(self, index: int | slice) -> None:
        self.index = np.s_[:, index]

    def __get__(self, tracks: Tracks, owner: type) -> np.ndarray:
        return tracks.table[self.index]

    def __set__(self, tracks: Tracks, values: np.ndarray | float) -> None:
        tracks.table[self.index] = values


class Tracks:
    """Tracks as the rows of one float64 table. With a few objects a scan, the count of NumPy calls is all the cost."""

    boxes = _Columns(slice(0, 7))
    centers = _Columns(slice(0, 3))
    sizes = _Columns(slice(3, 6))
    yaws = _Columns(6)
    model_velocity = _Columns(slice(7, 10))  # of the last box, or zero
    velocity = _Columns(slice(10, 13))  # the motion that `model_velocity` leaves unexplained
    center_variance = _Columns(slice(13, 16))  # along, across, up
    covariance = _Columns(slice(16, 19))  # of centre and velocity
    velocity_variance = _Columns(slice(19, 22))
    scale = _Columns(slice(22, 23))  # the squared diagonal of the last box
    labels = _Columns(23)
    scores = _Columns(24)  # of the last box
    ids = _Columns(25)  # 0 until the track is confirmed
    hits = _Columns(26)  # boxes matched so far
    unseen = _Columns(27)  # seconds since the last of them
    heading_votes = _Columns(28)  # boxes that face as the track does, less those that face the other way
    WIDTH = 29

    def __init__(self, table: np.ndarray) -> None:
        self.table = table

    @classmethod
    def start(cls, detections: Detections, posed: bool) -> Tracks:
        """One new track for each box."""
        tracks, speed = cls(np.zeros((len(detections), cls.WIDTH))), SPEED
        tracks.boxes, tracks.labels, tracks.scores = detections.boxes, detections.labels, detections.scores
        tracks.hits = tracks.heading_votes = 1
        if detections.velocity is not None:
            tracks.model_velocity[:, :2] = np.nan_to_num(detections.velocity, posinf=0, neginf=0)
            speed = MODEL_SPEED_ERROR
        tracks.scale = scale = np.square(tracks.sizes).sum(axis=1, keepdims=True)
        tracks.center_variance = scale * CENTER_NOISE
        tracks.velocity_variance = scale * (speed if posed else speed + SENSOR_SPEED)
        return tracks

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: np.ndarray) -> Tracks:
        return Tracks(self.table[rows])

    def change_frame(self, transform: np.ndarray) -> None:
        """Move the tracks by a rigid [4, 4] transform."""
        rotation = transform[:3, :3].T
        self.centers = self.centers @ rotation + transform[:3, 3]
        self.yaws += np.arctan2(transform[1, 0], transform[0, 0])
        self.velocity, self.model_velocity = self.velocity @ rotation, self.model_velocity @ rotation

    def predict(self, step: float, posed: bool) -> None:
        """Advance by `step` seconds."""
        self.centers += (self.velocity + self.model_velocity) * step
        self.unseen += abs(step)
        noise = self.scale * ((ACCELERATION if posed else ACCELERATION + SENSOR_ACCELERATION) * abs(step))
        self.center_variance += step * (2 * self.covariance + step * (self.velocity_variance + noise / 3))
        self.covariance += step * (self.velocity_variance + noise / 2)
        self.velocity_variance += noise

    def correct(self, seen: Tracks, residuals: np.ndarray) -> None:
        """Update each track with its new box, whose centre lies `residuals` [T, 3] off, in the track's own axes."""
        total, heading = self.center_variance + seen.center_variance, np.exp(1j * self.yaws)
        kept, velocity_gain = seen.center_variance / total, self.covariance / total
        self.centers = seen.centers - turned(kept * residuals, heading)
        self.velocity += turned(velocity_gain * residuals, heading)
        self.velocity_variance -= velocity_gain * self.covariance
        self.covariance *= kept
        self.center_variance *= kept

        self.hits += 1
        self.sizes += (seen.sizes - self.sizes) / np.minimum(self.hits, MEMORY)[:, None]
        # Detectors confuse front and back, so the heading goes by the majority.
        turn = seen.yaws - self.yaws
        votes = self.heading_votes + np.sign(np.cos(turn))
        self.yaws += YAW_GAIN * np.arctan(np.tan(turn)) + np.pi * (votes < 0)
        self.heading_votes = np.minimum(np.abs(votes), MEMORY)
        self.model_velocity, self.scale, self.scores, self.unseen = seen.model_velocity, seen.scale, seen.scores, 0


def turned(vectors: np.ndarray, heading: np.ndarray) -> np.ndarray:
    """Turn [M, 3] float64 vectors about z, in place, by [M] unit complex numbers."""
    vectors[:, :2].view(np.complex128)[:, 0] *= heading
    return vectors
