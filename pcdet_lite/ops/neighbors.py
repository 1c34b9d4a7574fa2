"""Neighbours within a radius."""

import torch
from torch import Tensor

from pcdet_lite.ops.backend.arguments import Array, Offsets, as_count, as_rows, local_float32, paired_offsets
from pcdet_lite.ops.backend.dispatch import kernel, on_any_device
from pcdet_lite.ops.backend.launch import WARP, launch_over


@on_any_device
def ball_query(
    xyz: Array,
    centers: Array,
    radius: float,
    max_neighbors: int,
    *,
    offsets: Offsets | None = None,
    center_offsets: Offsets | None = None,
    min_radius: float = 0.0,
    nearest: bool = False,
) -> Tensor:
    """Find the points around each centre, in the centre's own cloud.

    Args:
        xyz: `[N, 3]` points.
        centers: `[M, 3]` in the same unit.
        radius: A neighbour lies nearer than this.
        max_neighbors: The most to return for a centre.
        offsets: `[B + 1]` where each cloud's rows start, and then N. None is one cloud.
        center_offsets: `[B + 1]` likewise for the centres.
        min_radius: A neighbour lies at least this far away, or exactly on the centre.
        nearest: Return the nearest from near to far, in place of the lowest indices in rising order.

    Returns:
        `[M, max_neighbors]` indices into `xyz`, padded with -1.
    """
    xyz = as_rows("xyz", xyz, 3)
    centers = as_rows("centers", centers, 3, beside=xyz)
    offsets, center_offsets = paired_offsets(offsets, xyz, "center_offsets", center_offsets, centers)
    if not 0 <= min_radius <= radius:
        raise ValueError(f"The radii must satisfy 0 <= min_radius <= radius, but they are {min_radius} and {radius}.")
    neighbors = offsets.new_empty(len(centers), as_count("max_neighbors", max_neighbors, least=1))
    if xyz.dtype != centers.dtype and torch.float64 in (xyz.dtype, centers.dtype):
        xyz, centers = xyz.double(), centers.double()
    points, centers = local_float32(xyz, offsets, xyz, offsets), local_float32(centers, center_offsets, xyz, offsets)
    _query(points, offsets, centers, center_offsets, float(min_radius), float(radius), bool(nearest), neighbors)
    return neighbors


@kernel("ball_query", writes=["neighbors"])
def _query(
    xyz: Tensor,
    offsets: Tensor,
    centers: Tensor,
    center_offsets: Tensor,
    min_radius: float,
    radius: float,
    nearest: bool,
    neighbors: Tensor,
) -> None:
    total, clouds, (rows, wanted) = len(xyz), len(offsets) - 1, neighbors.shape
    keys = offsets.new_empty(total)
    launch_over(total, "ball_query.cu", "cell_keys", xyz, total, offsets, clouds, radius, keys)
    keys, order = keys.sort(stable=True)
    grid = (xyz.index_select(0, order), keys, order, total, offsets)
    query = (centers, rows, center_offsets, clouds, min_radius, radius, nearest, wanted)
    launch_over(rows * WARP, "ball_query.cu", "ball_query", *grid, *query, neighbors)
