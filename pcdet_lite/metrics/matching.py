"""Pairing detections with labelled objects, over all frames at once."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pcdet_lite import ops

BLOCK_PAIRS = 1 << 16  # the largest IoU matrix that is computed whole


class Pairs(NamedTuple):
    """Candidate matches. `gt` and `detection` index the boxes of all frames, end to end."""

    gt: np.ndarray  # [P]
    detection: np.ndarray  # [P]
    value: np.ndarray  # [P] an overlap or a distance

    def take(self, rows: np.ndarray) -> "Pairs":
        return Pairs(*(column[rows] for column in self))


def close_pairs(
    gt_boxes: Sequence[np.ndarray],
    detections: Sequence[np.ndarray],
    measure: Callable[[np.ndarray, np.ndarray], ArrayLike],
    close: Callable[[np.ndarray], np.ndarray] = lambda overlap: overlap > 0,
    blocks: Callable[[np.ndarray, np.ndarray], Iterator[tuple[np.ndarray, np.ndarray]]] | None = None,
) -> Pairs:
    """The pairs within each frame whose `measure`, a `[gt, detection]` matrix, is `close`.

    `blocks` yields the rows and columns of a crowded frame's matrix in which all of its close pairs lie.
    """
    parts = [(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))]
    gt_start = detection_start = 0
    for a, b in zip(gt_boxes, detections, strict=True):
        whole = [(np.arange(len(a)), np.arange(len(b)))]
        for rows, columns in blocks(a, b) if blocks and len(a) * len(b) > BLOCK_PAIRS else whole:
            if len(rows) and len(columns):
                values = np.asarray(measure(a.take(rows, axis=0), b.take(columns, axis=0)))
                i, j = close(values).nonzero()
                parts.append((rows[i] + gt_start, columns[j] + detection_start, values[i, j]))
        gt_start += len(a)
        detection_start += len(b)
    return Pairs(*map(np.concatenate, zip(*parts, strict=True)))


def overlapping_pairs(
    gt_boxes: Sequence[np.ndarray],
    detections: Sequence[np.ndarray],
    iou: Callable[[np.ndarray, np.ndarray], ArrayLike] = ops.box_iou_bev,
) -> Pairs:
    """The pairs of each frame's `[M, 7]` boxes that overlap. Time and memory follow their number."""
    return close_pairs(gt_boxes, detections, iou, blocks=_nearby_blocks)


def _nearby_blocks(a: np.ndarray, b: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Halve the larger set in space, as a k-d tree does. Each half keeps the other set's boxes that can reach it."""
    reach = [np.hypot(boxes[:, 3:4], boxes[:, 4:5]) / 2 for boxes in (a, b)]
    lows, highs = ([a[:, :2] + sign * reach[0], b[:, :2] + sign * reach[1]] for sign in (-1, 1))
    pending = [(np.flatnonzero(np.isfinite(lows[0]).all(axis=1)), np.flatnonzero(np.isfinite(lows[1]).all(axis=1)))]
    while pending:
        block = pending.pop()
        if len(block[0]) * len(block[1]) <= BLOCK_PAIRS:
            yield block
            continue
        side = int(len(block[1]) > len(block[0]))
        split, others = block[side], block[1 - side]
        centres = (a, b)[side][split, :2]
        order = np.argpartition(centres[:, np.ptp(centres, axis=0).argmax()], len(split) // 2)
        for half in np.split(split[order], [len(split) // 2]):
            low, high = lows[side][half].min(axis=0), highs[side][half].max(axis=0)
            near = others[((lows[1 - side][others] <= high) & (highs[1 - side][others] >= low)).all(axis=1)]
            pending.append((near, half) if side else (half, near))


def match_in_order(pairs: Pairs, allowed: np.ndarray) -> np.ndarray:
    """Go through the pairs in order, and accept each whose two sides are both still free.

    `allowed` is `[P, T]`: the pairs that take part in each of T separate matchings, one per threshold, 63 at most.
    Returns `[P, T]`, the accepted pairs.
    """
    bits = 1 << np.arange(allowed.shape[1])  # one for each matching, so that a pair is decided in all at once
    gt_taken, detection_taken = ([0] * (side.max(initial=0) + 1) for side in (pairs.gt, pairs.detection))
    accepted = []
    for gt, detection, wanted in zip(
        pairs.gt.tolist(), pairs.detection.tolist(), (allowed @ bits).tolist(), strict=True
    ):
        free = wanted & ~(gt_taken[gt] | detection_taken[detection])
        gt_taken[gt] |= free
        detection_taken[detection] |= free
        accepted.append(free)
    return np.array(accepted, np.int64)[:, None] & bits > 0
