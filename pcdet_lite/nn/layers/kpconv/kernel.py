"""Where a kernel's points lie."""

import functools
import math

import numpy as np
import torch
from torch import Tensor

KERNEL_SIZE = 15
MEAN_NORM = 0.66  # of the points around the centre, in kernel radii
NOISE = 0.01
ATTRACTION = 5.0
TRIES, STEPS, STEP_SIZE, LONGEST_MOVE = 8, 400, 0.02, 0.05


def random_kernel(radius: float) -> Tensor:
    """[K, 3] the regular kernel, slightly shaken and turned about z. Like weights, it draws from torch's generator."""
    points = torch.tensor(regular_kernel(), dtype=torch.float32) + NOISE * torch.randn(KERNEL_SIZE, 3)
    angle = 2 * math.pi * torch.rand(()).item()
    cos, sin = math.cos(angle), math.sin(angle)
    return radius * points @ torch.tensor([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])


@functools.cache
def regular_kernel() -> np.ndarray:
    """[K, 3] points that repel each other, held together by a pull to the origin, where the first one stays."""
    points = np.random.default_rng(0).uniform(-0.7, 0.7, (TRIES, KERNEL_SIZE, 3))
    points[:, 0] = 0
    for _ in range(STEPS):
        gaps, distances = _pairs(points)
        forces = (gaps / distances[..., None] ** 3).sum(axis=2) - 2 * ATTRACTION * points
        points[:, 1:] += (STEP_SIZE * forces[:, 1:]).clip(-LONGEST_MOVE, LONGEST_MOVE)
    energies = (1 / _pairs(points)[1]).sum(axis=(1, 2)) / 2 + ATTRACTION * np.square(points).sum(axis=(1, 2))
    best = points[energies.argmin()]
    return best * MEAN_NORM / np.linalg.norm(best[1:], axis=1).mean()


def _pairs(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[T, K, K, 3] gaps and [T, K, K] distances. A point is infinitely far from itself."""
    gaps = points[:, :, None] - points[:, None]
    return gaps, np.where(np.eye(KERNEL_SIZE), np.inf, np.linalg.norm(gaps, axis=-1))
