"""Box overlaps by Shapely, which both the kernels and their plain twin must match."""

import numpy as np
import shapely


def footprints(boxes):
    local = np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j]) / 2
    turned = (local.real * boxes[:, 3:4] + 1j * local.imag * boxes[:, 4:5]) * np.exp(1j * boxes[:, 6:7])
    return shapely.polygons(np.stack([turned.real + boxes[:, 0:1], turned.imag + boxes[:, 1:2]], axis=-1))


def box_iou(a, b, solid=False):
    a, b = a.astype(np.float64), b.astype(np.float64)
    shared = shapely.area(shapely.intersection(footprints(a)[:, None], footprints(b)[None]))
    if solid:
        top = np.minimum.outer(a[:, 2] + a[:, 5] / 2, b[:, 2] + b[:, 5] / 2)
        bottom = np.maximum.outer(a[:, 2] - a[:, 5] / 2, b[:, 2] - b[:, 5] / 2)
        shared *= (top - bottom).clip(0)
    sides = slice(3, 6 if solid else 5)
    return shared / (np.add.outer(a[:, sides].prod(1), b[:, sides].prod(1)) - shared)
