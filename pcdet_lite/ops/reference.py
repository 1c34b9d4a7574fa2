"""Each op in plain PyTorch, written to be read. The kernels must match these, and call none of them.

`check` and the tests take their expected values from here. An exported graph holds those that have no Python loop.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional as F

from pcdet_lite.ops.backend.arguments import Array, Offsets, as_tensor

Cell = tuple[int, ...]  # cloud, z, y, x


def squared_distances(a: Tensor, b: Tensor) -> Tensor:
    """[..., M, D] and [..., N, D] -> [..., M, N], summed column by column, which fixes the rounding."""
    first, *rest = ((a[..., :, None, axis] - b[..., None, :, axis]).square() for axis in range(a.shape[-1]))
    return sum(rest, first)


def farthest_point_sample(points: Array, count: int, offsets: Offsets) -> Tensor:
    """[B, count] indices. `points` [N, D] holds xyz and any features."""
    points, samples = as_tensor(points), torch.full((len(offsets) - 1, count), -1)
    for row, (begin, end) in zip(samples, pairwise(map(int, offsets)), strict=True):
        cloud, distances = points[begin:end], torch.full([end - begin], torch.inf)
        for i in range(min(count, end - begin)):
            row[i] = begin + (chosen := int(distances.argmax()))
            distances = distances.minimum(squared_distances(cloud[chosen, None], cloud)[0])
            distances[chosen] = -1
    return samples


def ball_query(
    xyz: Array,
    centers: Array,
    radius: float,
    max_neighbors: int,
    offsets: Offsets,
    center_offsets: Offsets,
    min_radius: float = 0.0,
    nearest: bool = False,
) -> Tensor:
    """[M, max_neighbors] indices, padded with -1."""
    xyz, centers, neighbors = as_tensor(xyz), as_tensor(centers), torch.full((len(centers), max_neighbors), -1)
    for (begin, end), rows in zip(pairwise(map(int, offsets)), pairwise(map(int, center_offsets)), strict=True):
        for row in range(*rows):
            squares = squared_distances(centers[row, None], xyz[begin:end])[0]
            hits = ((squares == 0) | ((squares >= min_radius**2) & (squares < radius**2))).nonzero()[:, 0]
            hits = (hits[squares[hits].argsort(stable=True)] if nearest else hits)[:max_neighbors]
            neighbors[row, : len(hits)] = begin + hits
    return neighbors


def in_box_frame(x: Tensor, y: Tensor, yaw: Tensor) -> tuple[Tensor, Tensor]:
    """An offset from a box's centre, along the box and across it."""
    return x * yaw.cos() + y * yaw.sin(), y * yaw.cos() - x * yaw.sin()


def to_box_frame(xyz: Tensor, boxes: Tensor) -> Tensor:
    """`[..., 3]` points as seen from their `[..., 7]` boxes."""
    x, y, z = (xyz - boxes[..., :3]).unbind(-1)
    return torch.stack([*in_box_frame(x, y, boxes[..., 6]), z], dim=-1)


def shared_area(a: Tensor, b: Tensor) -> Tensor:
    """The area that the footprints of `[..., 7]` boxes share: that of b's outline, once it is pressed into a."""
    (ax, ay, _, a_length, a_width, _, a_yaw), (bx, by, _, length, width, _, yaw) = a.unbind(-1), b.unbind(-1)
    along, across = torch.stack([length, -length, -length, length]), torch.stack([width, width, -width, -width])
    center = torch.stack(in_box_frame(bx - ax, by - ay, a_yaw))[:, None]
    corners = center + torch.stack(in_box_frame(along, across, a_yaw - yaw)) / 2  # [2, 4, ...], in a's frame
    edges, half = corners.roll(-1, dims=1) - corners, torch.stack([a_length, a_width])[:, None] / 2
    # A pressed edge bends only where it crosses the line through one of a's sides.
    low, high = (((side - corners) / edges.where(edges != 0, 1)).clamp(0, 1) for side in (-half, half))
    (enter_x, enter_y), (leave_x, leave_y) = low.minimum(high).unbind(), low.maximum(high).unbind()
    bends = [enter_x.minimum(enter_y), enter_x.maximum(enter_y), leave_x.minimum(leave_y), leave_x.maximum(leave_y)]
    outline = torch.stack([corners, *(corners + bend * edges for bend in bends)], dim=2).flatten(1, 2)
    x, y = outline.maximum(-half).minimum(half).unbind()
    return (x * y.roll(-1, dims=0) - y * x.roll(-1, dims=0)).sum(0) / 2


def paired_iou(a: Tensor, b: Tensor, solid: bool = False) -> Tensor:
    """The IoU of `[..., 7]` boxes with their partners: of the volumes if `solid`, or else of the footprints."""
    shared, size_a, size_b = shared_area(a, b), a[..., 3] * a[..., 4], b[..., 3] * b[..., 4]
    if solid:
        top = (a[..., 2] + a[..., 5] / 2).minimum(b[..., 2] + b[..., 5] / 2)
        bottom = (a[..., 2] - a[..., 5] / 2).maximum(b[..., 2] - b[..., 5] / 2)
        shared, size_a, size_b = shared * (top - bottom).clamp(min=0), size_a * a[..., 5], size_b * b[..., 5]
    iou = shared / (size_a + size_b - shared)
    return iou.where(iou > 16 * torch.finfo(iou.dtype).eps, 0)  # boxes that are apart leave a rounding error


def box_iou(a: Array, b: Array, solid: bool = False) -> Tensor:
    """[N, 7] and [M, 7] -> [N, M] float64."""
    return paired_iou(as_tensor(a).double()[:, None], as_tensor(b).double()[None], solid)


def nms_bev(boxes: Array, scores: Array, threshold: float) -> Tensor:
    """Indices of the boxes that stay, best first."""
    iou, kept = box_iou(boxes, boxes), list[int]()
    for box in as_tensor(scores).argsort(descending=True, stable=True).tolist():
        if not (iou[box, kept] > threshold).any():
            kept.append(box)
    return torch.tensor(kept, dtype=torch.int64)


def holds(boxes: Tensor, xyz: Tensor) -> Tensor:
    """Whether each of `[..., 7]` boxes holds its one of `[..., 3]` points."""
    along, across, z = to_box_frame(xyz, boxes).unbind(-1)
    return (along.abs() <= boxes[..., 3] / 2) & (across.abs() <= boxes[..., 4] / 2) & (z.abs() <= boxes[..., 5] / 2)


def points_in_boxes(xyz: Array, boxes: Array, offsets: Offsets, box_offsets: Offsets) -> Tensor:
    """[N] the first box that holds each point, or -1."""
    xyz, boxes, owners = as_tensor(xyz).double(), as_tensor(boxes).double(), torch.full([len(xyz)], -1)
    for (begin, end), rows in zip(pairwise(map(int, offsets)), pairwise(map(int, box_offsets)), strict=True):
        for row in reversed(range(*rows)):
            owners[begin:end][holds(boxes[row], xyz[begin:end])] = row
    return owners


def box_query(xyz: Array, boxes: Array, max_points: int, offsets: Offsets, box_offsets: Offsets) -> Tensor:
    """[M, max_points] the first points in each box, padded with -1."""
    xyz, boxes, members = as_tensor(xyz).double(), as_tensor(boxes).double(), torch.full([len(boxes), max_points], -1)
    for (begin, end), rows in zip(pairwise(map(int, offsets)), pairwise(map(int, box_offsets)), strict=True):
        for row in range(*rows):
            inside = holds(boxes[row], xyz[begin:end]).nonzero()[:max_points, 0]
            members[row, : len(inside)] = begin + inside
    return members


def voxelize(
    points: Array,
    voxel_size: Sequence[float],
    point_range: Sequence[float],
    offsets: Offsets,
    max_points: int | None = None,
    max_voxels: int | None = None,
) -> tuple[dict[Cell, list[int]], int, int]:
    """The rows that each cell keeps, the number of points dropped, and the number of voxels dropped."""
    xyz = as_tensor(points)[:, :3]
    size, low, high = xyz.new_tensor([voxel_size, point_range[:3], point_range[3:]])
    inside, cells = ((xyz >= low) & (xyz < high)).all(1), ((xyz - low) / size).floor().long().flip(1)
    kept, occupied = dict[Cell, list[int]](), 0
    for cloud, (begin, end) in enumerate(pairwise(map(int, offsets))):
        members, rows = dict[Cell, list[int]](), begin + inside[begin:end].nonzero()[:, 0]
        for row, cell in zip(rows.tolist(), cells[rows].tolist(), strict=True):
            members.setdefault((cloud, *cell), []).append(row)
        occupied += len(members)
        kept |= {cell: own[:max_points] for cell, own in list(members.items())[:max_voxels]}
    return kept, int(inside.sum()) - sum(map(len, kept.values())), occupied - len(kept)


def gather_rows(values: Tensor, table: Tensor, missing: float = 0.0) -> Tensor:
    """[N, C] and [M, H] indices -> [M, H, C], with `missing` for the index -1."""
    return F.embedding(table + 1, F.pad(values, (0, 0, 1, 0), value=missing))


def neighbor_max(features: Tensor, neighbors: Tensor) -> Tensor:
    """[N, C] and [M, H] -> [M, C], with 0 for a row that has no neighbour."""
    return gather_rows(features, neighbors, -torch.inf).amax(1).where(neighbors[:, :1] >= 0, 0)


def kernel_distances(xyz: Tensor, centers: Tensor, neighbors: Tensor, kernel_points: Tensor) -> Tensor:
    """[M, K, H] squared distances from each kernel point to each neighbour, and infinity for the index -1."""
    return squared_distances(kernel_points, gather_rows(xyz, neighbors, torch.inf) - centers[:, None])


def kernel_sums(
    xyz: Tensor, centers: Tensor, neighbors: Tensor, kernel_points: Tensor, extent: float, features: Tensor
) -> Tensor:
    """[M, K, C] the neighbours' features, as each kernel point sees them."""
    weights = (1 - kernel_distances(xyz, centers, neighbors, kernel_points).sqrt() / extent).clamp(min=0)
    return weights @ gather_rows(features, neighbors)


def closest_neighbors(xyz: Tensor, centers: Tensor, neighbors: Tensor, kernel_points: Tensor) -> Tensor:
    """[M, K] the neighbour that lies closest to each kernel point."""
    return neighbors.gather(1, kernel_distances(xyz, centers, neighbors, kernel_points).argmin(2))
