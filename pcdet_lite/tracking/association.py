"""Decide which new box continues which track."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree

from pcdet_lite.tracking.motion import Tracks, turned

CANDIDATES = 8  # in a crowd, a track is compared with this many of the nearest boxes
CROWD = 1000  # pairs
GATE = 6.0  # standard deviations
# Costs are negative log-likelihoods. Student's t stands in for the Gaussian, as detectors make gross errors too.
DEGREES_OF_FREEDOM = 6
SIZE_NOISE = 0.02  # of the diagonal
YAW_NOISE = 0.2  # radians
NEW_OBJECT_COST = 6.0
WEAK_COST = 1.5  # for a box below the threshold, and for a track that is not confirmed


def associate(tracks: Tracks, seen: Tracks, step: float, is_strong: np.ndarray) -> tuple[np.ndarray, ...]:
    """The likeliest pairs: [K] rows of `tracks`, [K] rows of `seen`, and [K, 3] residuals in each track's own axes."""
    rows, columns = _candidates(tracks, seen)
    old, new = tracks[rows], seen[columns]
    # The prediction used the model's last velocity. The mean of that and its new one explains the step better.
    offsets = new.centers - old.centers - (new.model_velocity - old.model_velocity) * (step / 2)
    residuals = turned(offsets, np.exp(-1j * old.yaws))
    variance = old.center_variance + new.center_variance
    distance = (np.square(residuals) / variance).sum(axis=1)

    scale = old.scale[:, 0]
    cost = (DEGREES_OF_FREEDOM + 3) / 2 * np.log1p(distance / DEGREES_OF_FREEDOM)
    cost += np.log(np.sqrt(variance[:, 0] * variance[:, 1]) / scale)
    cost += np.log1p(np.square(new.sizes - old.sizes).sum(axis=1) / (scale * 3 * SIZE_NOISE**2))
    length, width, _ = old.sizes.T
    elongation = np.abs(length - width) / np.maximum(length, width)  # a square box has no heading to speak of
    cost += elongation * np.log1p(np.square(np.sin(new.yaws - old.yaws) / YAW_NOISE))
    cost += WEAK_COST * ~is_strong[columns] + WEAK_COST * (old.ids == 0)

    (possible,) = ((distance < GATE**2) & (cost < NEW_OBJECT_COST)).nonzero()
    gains = np.zeros((len(tracks), len(seen)))
    gains[rows[possible], columns[possible]] = NEW_OBJECT_COST - cost[possible]
    partners = np.full(len(tracks), -1)
    paired, partners[paired] = linear_sum_assignment(gains, maximize=True)
    chosen = possible[partners[rows[possible]] == columns[possible]]
    return rows[chosen], columns[chosen], residuals[chosen]


def _candidates(tracks: Tracks, seen: Tracks) -> tuple[np.ndarray, ...]:
    """Rows of the pairs worth a cost: each track with the nearest boxes of its class."""
    if len(tracks) * len(seen) <= CROWD or len(seen) <= CANDIDATES:
        return (tracks.labels[:, None] == seen.labels).nonzero()
    apart = 2 * np.ptp(np.concatenate([tracks.centers, seen.centers]), axis=0).sum() + 1  # classes, on a fourth axis
    tree = KDTree(np.column_stack([seen.centers, apart * seen.labels]))
    nearest = tree.query(np.column_stack([tracks.centers, apart * tracks.labels]), CANDIDATES)[1]
    rows, ranks = (tracks.labels[:, None] == seen.labels[nearest]).nonzero()
    return rows, nearest[rows, ranks]
