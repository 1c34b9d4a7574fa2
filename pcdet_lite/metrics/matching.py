"""Pairing detections with true objects, over all frames at once."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Pairs(NamedTuple):
    """Candidate matches. `truth` and `found` index the objects of all frames, end to end."""

    frame: np.ndarray  # [P]
    truth: np.ndarray  # [P]
    found: np.ndarray  # [P]
    value: np.ndarray  # [P] an overlap or a distance

    def take(self, rows: np.ndarray) -> "Pairs":
        return Pairs(*(column[rows] for column in self))


def close_pairs(
    truth: Sequence[np.ndarray],
    found: Sequence[np.ndarray],
    measure: Callable[[np.ndarray, np.ndarray], ArrayLike],
    close: Callable[[np.ndarray], np.ndarray] = lambda overlap: overlap > 0,
) -> Pairs:
    """The pairs within each frame whose `measure`, a `[truth, found]` matrix, is `close`."""
    none = np.zeros(0, np.int64)
    parts = [(none, none, none, np.zeros(0))]
    truth_start = found_start = 0
    for frame, (a, b) in enumerate(zip(truth, found, strict=True)):
        if len(a) and len(b):
            values = np.asarray(measure(a, b))
            rows, columns = close(values).nonzero()
            parts.append((np.full(len(rows), frame), rows + truth_start, columns + found_start, values[rows, columns]))
        truth_start += len(a)
        found_start += len(b)
    return Pairs(*map(np.concatenate, zip(*parts, strict=True)))


def match_in_order(pairs: Pairs, allowed: np.ndarray) -> np.ndarray:
    """Go through the pairs in order, and accept each whose two sides are both still free.

    `allowed` is `[P, T]`: the pairs that take part in each of T separate matchings, one per threshold.
    Returns `[P, T]`, the accepted pairs.
    """
    truth, found = (np.unique(side, return_inverse=True)[1] for side in (pairs.truth, pairs.found))
    truth_free, found_free, accepted = np.ones_like(allowed), np.ones_like(allowed), np.zeros_like(allowed)

    # Frames share no object, so the k-th pair of every frame is decided in one step.
    by_frame = np.argsort(pairs.frame, kind="stable")
    frames = pairs.frame[by_frame]
    step = np.arange(len(frames)) - np.searchsorted(frames, frames)
    for rows in np.split(by_frame[np.argsort(step)], np.bincount(step).cumsum()[:-1]):
        accepted[rows] = now = allowed[rows] & truth_free[truth[rows]] & found_free[found[rows]]
        truth_free[truth[rows]] &= ~now
        found_free[found[rows]] &= ~now
    return accepted
