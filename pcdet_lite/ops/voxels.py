"""Voxelization, and pooling over each voxel's points."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from pcdet_lite.ops.backend.arguments import (
    MAX_ROWS,
    Array,
    Offsets,
    as_count,
    as_offsets,
    as_rows,
    constant,
    running_count,
)
from pcdet_lite.ops.backend.dispatch import has_kernels, kernel, on_any_device
from pcdet_lite.ops.backend.launch import C_TYPES, launch_over
from pcdet_lite.ops.segment import RunMax, RunMean

MAX_CELLS_PER_AXIS = 2**24  # float32 counts no further in whole numbers


@dataclass(frozen=True)
class Voxels:
    """The V occupied voxels, cloud by cloud, in the order of their first points.

    Args:
        coords: `[V, 4]` int64 cloud, z, y, x.
        point_voxel: `[N]` int64 each point's voxel, or -1 if it is out of range or was dropped.
        counts: `[V]` int64 the points kept in each voxel.
        grid: The cells along z, y and x.
        dropped_points: Those in range that `max_points` or `max_voxels` removed.
        dropped_voxels: Those that `max_voxels` removed.
    """

    coords: Tensor
    point_voxel: Tensor
    counts: Tensor
    grid: tuple[int, int, int]
    dropped_points: int
    dropped_voxels: int

    def mean(self, values: Array) -> Tensor:
        """[N, C] per point -> [V, C] per voxel, with gradient."""
        values = self._per_point(values)
        if not has_kernels(values):
            return self.to("cpu").mean(values.cpu()).to(values.device)
        return RunMean.apply(values, *self._runs, self.point_voxel)

    def max(self, values: Array) -> Tensor:
        """[N, C] per point -> [V, C] per voxel. The gradient goes to the first maximum."""
        values = self._per_point(values)
        if not has_kernels(values):
            return self.to("cpu").max(values.cpu()).to(values.device)
        return RunMax.apply(values, *self._runs)

    def to(self, device: torch.device | str) -> Voxels:
        coords, point_voxel, counts = (t.to(device) for t in (self.coords, self.point_voxel, self.counts))
        return replace(self, coords=coords, point_voxel=point_voxel, counts=counts)

    def _per_point(self, values: Array) -> Tensor:
        values = as_rows("values", values, beside=self.point_voxel)
        if len(values) != len(self.point_voxel):
            raise ValueError(f"values has {len(values)} rows, but {len(self.point_voxel)} points were voxelized.")
        return values

    @functools.cached_property
    def _runs(self) -> tuple[Tensor, Tensor]:
        """Voxel `v` holds the points `rows[offsets[v]:offsets[v + 1]]`."""
        offsets = running_count(self.counts)
        rows = torch.empty_like(self.point_voxel)
        _group(self.point_voxel, offsets, rows)
        return offsets, rows


@on_any_device
def voxelize(
    points: Array,
    voxel_size: float | Sequence[float],
    point_range: Sequence[float],
    *,
    offsets: Offsets | None = None,
    max_points: int | None = None,
    max_voxels: int | None = None,
) -> Voxels:
    """Sort points into voxels. No point in range is lost unless you give a cap, which keeps the first to arrive.

    Args:
        points: `[N, 3 or more]`, xyz first.
        voxel_size: One side, or x, y and z, in the points' unit.
        point_range: xyz min, then xyz max. Its upper faces and NaN are outside.
        offsets: `[B + 1]` where each cloud's rows start, and then N. None is one cloud.
        max_points: The most to keep in a voxel.
        max_voxels: The most to keep in a cloud.

    Returns:
        The occupied voxels, and each point's voxel.
    """
    points = as_rows("points", points).detach()
    if points.shape[1] < 3:
        raise ValueError(f"points must have shape [N, 3 or more], with xyz first, not {list(points.shape)}.")
    offsets = as_offsets("offsets", offsets, points)
    low, high, size, cells = _grid(voxel_size, point_range)
    point_cap = MAX_ROWS if max_points is None else as_count("max_points", max_points, least=1)
    voxel_cap = MAX_ROWS if max_voxels is None else as_count("max_voxels", max_voxels, least=1)

    points = points if points.dtype == torch.float64 else points.float()
    spec = constant([low, high, size, cells], points, torch.float64)
    total = points.shape[0]
    coords, point_voxel, counts = offsets.new_empty(total, 4), offsets.new_empty(total), offsets.new_empty(total)
    totals = offsets.new_empty(3)
    _voxelize(points, offsets, spec, point_cap, voxel_cap, coords, point_voxel, counts, totals)
    voxels, dropped_points, dropped_voxels = totals.tolist()
    grid = (cells[2], cells[1], cells[0])
    return Voxels(coords[:voxels], point_voxel, counts[:voxels], grid, dropped_points, dropped_voxels)


def _grid(
    voxel_size: float | Sequence[float], point_range: Sequence[float]
) -> tuple[list[float], list[float], list[float], list[int]]:
    """The low corner, the high corner, the voxel's size and the number of cells, each along x, y, z."""
    size = np.asarray(voxel_size, float).repeat(1 if np.ndim(voxel_size) else 3).tolist()
    low, high = [float(x) for x in point_range[:3]], [float(x) for x in point_range[3:]]
    if len(size) != 3 or not all(0 < side < math.inf for side in size):
        raise ValueError(f"voxel_size must be one or three positive lengths, not {size}.")
    if len(high) != 3 or not all(-math.inf < a < b < math.inf for a, b in zip(low, high, strict=True)):
        raise ValueError(f"point_range must be x y z min, then a larger x y z max, all finite, not {low + high}.")
    spans = [(b - a) / side for a, b, side in zip(low, high, size, strict=True)]
    if max(spans) > MAX_CELLS_PER_AXIS:
        raise ValueError(
            f"Voxels of {size} over the range {low + high} make {max(spans):.3g} cells along one axis, "
            f"and the limit is {MAX_CELLS_PER_AXIS:,}. Use larger voxels or a smaller range."
        )
    # Round first: 2.1 / 0.3 is just over 7, and that sliver deserves no cell. A real remainder gets one.
    return low, high, size, [max(math.ceil(round(span, 2)), 1) for span in spans]


@kernel("voxelize", writes=["coords", "point_voxel", "counts", "totals"])
def _voxelize(
    points: Tensor,
    offsets: Tensor,
    spec: Tensor,
    max_points: int,
    max_voxels: int,
    coords: Tensor,
    point_voxel: Tensor,
    counts: Tensor,
    totals: Tensor,
) -> None:
    total, columns = points.shape
    cells = points.new_empty(total, 4, dtype=torch.int32)
    arguments = (points.contiguous(), total, columns, offsets, len(offsets) - 1, spec, cells)
    launch_over(total, "voxelize.cu", f"find_cells_{C_TYPES[points.dtype]}", *arguments)

    bits = total.bit_length() + 1
    table, slots = cells.new_full([2**bits + 1], -1), torch.empty_like(point_voxel)
    launch_over(total, "voxelize.cu", "elect_leaders", cells, total, bits, table, slots)
    leaders, rows = table[slots], torch.arange(total, device=points.device)

    leads = leaders == rows
    occupied = numbers = running_count(leads)
    if max_voxels < total:
        cloud_starts = offsets.clamp(0, total)[cells[:, 0]]
        numbers = running_count(leads & (occupied[:-1] - occupied[cloud_starts] < max_voxels))
    counts.zero_()
    launch_over(total, "voxelize.cu", "fill_voxels", cells, total, leaders, numbers, coords, point_voxel, counts)

    if max_points < total:
        voxel, order = point_voxel.sort(stable=True)
        arrival = rows - torch.searchsorted(voxel, voxel)
        point_voxel.scatter_(0, order, voxel.where(arrival < max_points, -1))
        counts.clamp_(max=max_points)
    totals.copy_(torch.stack([numbers[-1], (leaders >= 0).sum() - counts.sum(), occupied[-1] - numbers[-1]]))


@kernel("group_by_voxel", writes=["rows"])
def _group(point_voxel: Tensor, offsets: Tensor, rows: Tensor) -> None:
    rows.copy_(point_voxel.where(point_voxel >= 0, len(offsets)).int().argsort(stable=True))
