"""Measure how well one frame's labels fit its points. The audit judges the results."""

import numpy as np

from pcdet_lite.processing.crop import box_of_points
from pcdet_lite.structures.integers import ceil_div

GAP = 0.3  # between a box and the space below it, in box heights: rough ground stays out of that space
SAMPLED_LABELS, CELLS_ACROSS, FEWEST_PAIRS, MOST_CHANCE = 4000, 16, 300, 0.9


def box_contents(xyz: np.ndarray, boxes: np.ndarray) -> dict[str, np.ndarray]:
    """[M] each: the points in a box, the highest of them as a share of its height, and the points below it."""
    order = np.argsort(boxes[:, 3:6].prod(axis=1), kind="stable")  # a point in two boxes counts for the smaller
    probes = np.concatenate([boxes[order], boxes])
    probes[len(boxes) :, 2] -= (1 + GAP) * boxes[:, 5]
    owner = box_of_points(xyz, probes)
    held = np.flatnonzero(owner >= 0)
    owner = np.concatenate([order, np.arange(len(boxes), len(probes))])[owner[held]]
    counts, tops = np.bincount(owner, minlength=len(probes)), np.full(len(probes), -np.inf, xyz.dtype)
    np.maximum.at(tops, owner, xyz[held, 2])
    return {
        "box_point_counts": counts[: len(boxes)],
        "box_fill": np.maximum((tops[: len(boxes)] - boxes[:, 2]) / boxes[:, 5] + 0.5, 0),
        "box_points_below": counts[len(boxes) :],
    }


def label_coherence(xyz: np.ndarray, labels: np.ndarray, width: float) -> float:
    """Cohen's kappa of the labels of nearby points: 0 if they agree only by chance. NaN if too few can tell."""
    rows = np.flatnonzero(labels >= 0)
    if len(rows) < FEWEST_PAIRS or width <= 0:
        return np.nan
    rows = rows[:: ceil_div(len(rows), SAMPLED_LABELS)]
    cells = np.floor(xyz[rows] * (CELLS_ACROSS / width)).clip(-511, 511)
    keys = (cells * np.array([2.0**20, 2.0**10, 1.0])).sum(axis=1)
    # Within a cell, the order is random: labels that belong to other points still come in runs along the file.
    order = np.argsort(keys + np.random.default_rng(0).random(len(keys)) / 2)
    labels, paired = labels[rows[order]], np.diff(keys[order]) == 0
    first, second = labels[:-1][paired], labels[1:][paired]
    chance = np.square(np.bincount(first) / max(len(first), 1)).sum()
    if len(first) < FEWEST_PAIRS or chance > MOST_CHANCE:
        return np.nan
    return float(((first == second).mean() - chance) / (1 - chance))


def checksum(xyz: np.ndarray) -> int:
    """The sum of the coordinates' bits. It is ten times quicker than a hash, and enough beside other statistics."""
    return int(np.ascontiguousarray(xyz, np.float32).view(np.uint32).sum(dtype=np.uint32))
