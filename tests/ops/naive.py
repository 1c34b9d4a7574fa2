"""The plainest form of each op, in NumPy. Every kernel must match these."""

from itertools import pairwise

import numpy as np
import shapely


def squared_distances(points, point):
    """Summed column by column in float32, which fixes the rounding."""
    total = np.zeros(len(points), np.float32)
    for column, value in zip(points.T, point, strict=True):
        total += (column - value) ** 2
    return total


def farthest_point_sample(points, count, offsets):
    samples = np.full((len(offsets) - 1, count), -1)
    for row, (begin, end) in zip(samples, pairwise(offsets), strict=True):
        distances = np.full(end - begin, np.inf, np.float32)
        for i in range(min(count, end - begin)):
            row[i] = begin + (chosen := distances.argmax())
            distances = np.minimum(distances, squared_distances(points[begin:end], points[row[i]]))
            distances[chosen] = -1
    return samples


def ball_query(xyz, centers, radius, wanted, offsets, center_offsets, min_radius=0.0, nearest=False):
    neighbors = np.full((len(centers), wanted), -1)
    for (begin, end), rows in zip(pairwise(offsets), pairwise(center_offsets), strict=True):
        for row in range(*rows):
            d2 = squared_distances(xyz[begin:end], centers[row])
            hits = np.flatnonzero((d2 == 0) | ((d2 >= np.float32(min_radius**2)) & (d2 < np.float32(radius**2))))
            hits = (hits[d2[hits].argsort(kind="stable")] if nearest else hits)[:wanted]
            neighbors[row, : len(hits)] = begin + hits
    return neighbors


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


def nms_bev(boxes, scores, threshold):
    iou, kept = box_iou(boxes, boxes), []
    for i in np.argsort(-scores, kind="stable"):
        if not (iou[i, kept] > threshold).any():
            kept.append(i)
    return np.array(kept, np.int64)


def points_in_boxes(xyz, boxes, offsets, box_offsets):
    owners = np.full(len(xyz), -1)
    for (begin, end), rows in zip(pairwise(offsets), pairwise(box_offsets), strict=True):
        for row in reversed(range(*rows)):
            box = boxes[row].astype(np.float64)
            x, y, z = (xyz[begin:end] - box[:3]).T
            local = (x + 1j * y) * np.exp(-1j * box[6])
            owners[begin:end][(box[3:6] / 2 >= np.abs([local.real, local.imag, z]).T).all(1)] = row
    return owners


def voxelize(points, voxel_size, point_range, offsets, max_points=None, max_voxels=None):
    """{(cloud, z, y, x): the rows kept}, the number of points dropped, and the number of voxels dropped."""
    size, (low, high) = np.array(voxel_size, points.dtype), np.array(point_range, points.dtype).reshape(2, 3)
    kept, inside, occupied = {}, 0, 0
    for cloud, rows in enumerate(pairwise(offsets)):
        members = {}
        for row in range(*rows):
            if (points[row, :3] >= low).all() and (points[row, :3] < high).all():
                x, y, z = np.floor((points[row, :3] - low) / size).astype(int).tolist()
                members.setdefault((cloud, z, y, x), []).append(row)
                inside += 1
        occupied += len(members)
        kept |= {cell: rows[:max_points] for cell, rows in list(members.items())[:max_voxels]}
    return kept, inside - sum(map(len, kept.values())), occupied - len(kept)
