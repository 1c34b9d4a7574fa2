"""Voxelization and sparse convolution in a graph, for one cloud.

ONNX has no hash table, so a cell is found in two steps: its column in a table of all columns, then its height in that
column's page.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from pcdet_lite import ops
from pcdet_lite.deploy.blocks import in_blocks, joined
from pcdet_lite.deploy.loops import gathered_product
from pcdet_lite.ops.sparse_table import ConvGeometry, NeighborTable, Triple
from pcdet_lite.ops.voxels import _grid
from pcdet_lite.structures import UserError
from pcdet_lite.structures.integers import ceil_div

MAX_COLUMNS = 2**28  # a table of 1 GiB
CONV_BLOCK = 512  # cells


@dataclass(frozen=True)
class GraphVoxels(ops.Voxels):
    """Its pooling scatters. It does not count what a cap drops."""

    def mean(self, values: Tensor) -> Tensor:  # type: ignore[override]
        return (self._pool(values.double(), 0, "sum") / self.counts[:, None]).to(values.dtype)

    def max(self, values: Tensor) -> Tensor:  # type: ignore[override]
        return self._pool(values, -torch.inf, "amax")

    def _pool(self, values: Tensor, start: float, reduce: str) -> Tensor:
        pooled = values.new_full((self.counts.shape[0] + 1, values.shape[1]), start)  # row 0 serves voxel -1
        return pooled.scatter_reduce(0, (self.point_voxel + 1)[:, None].expand_as(values), values, reduce)[1:]


def voxelize(
    points: Tensor,
    voxel_size: float | Sequence[float],
    point_range: Sequence[float],
    *,
    offsets: Tensor | None = None,
    max_points: int | None = None,
    max_voxels: int | None = None,
) -> GraphVoxels:
    """`ops.voxelize`."""
    low, high, size, cells = _grid(voxel_size, point_range)
    grid = points.new_tensor([low, high, size])
    return voxels_between(points, grid[0], grid[1], grid[2], cells, max_points, max_voxels)


def voxels_between(
    points: Tensor,
    low: Tensor,
    high: Tensor,
    size: Tensor,
    cells: Sequence[int],
    max_points: int | None = None,
    max_voxels: int | None = None,
) -> GraphVoxels:
    """`voxelize` with [3] corners that may depend on the points, on a grid of at most `cells` along x, y and z."""
    xyz, grid = points.T[:3], (cells[2], cells[1], cells[0])
    within = (xyz >= low[:, None]) & (xyz < high[:, None])
    inside = within[0] & within[1] & within[2]
    places = ((xyz - low[:, None]) / size[:, None]).minimum(xyz.new_tensor(cells)[:, None] - 1)
    x, y, z = places.where(within, 0).long().unbind()
    firsts, point_voxel = number_cells(z, y, x, grid, inside)
    if max_voxels is not None:
        firsts, point_voxel = firsts[:max_voxels], point_voxel.where(point_voxel < max_voxels, -1)
    if max_points is not None:
        point_voxel = point_voxel.where(_arrivals(point_voxel + 1, firsts.shape[0] + 1) < max_points, -1)
    counts = firsts.new_zeros(firsts.shape[0] + 1).scatter_add(0, point_voxel + 1, torch.ones_like(point_voxel))[1:]
    coords = torch.stack([torch.zeros_like(firsts), *(axis.gather(0, firsts) for axis in (z, y, x))], dim=1)
    return GraphVoxels(coords, point_voxel, counts, grid, 0, 0)


def number_cells(z: Tensor, y: Tensor, x: Tensor, grid: Triple, inside: Tensor) -> tuple[Tensor, Tensor]:
    """[V] the first row in each distinct cell, rising, and [N] each row's cell, or -1 where it is not `inside`."""
    firsts, numbers = _number(y * grid[2] + x, _column_count(*grid[1:]), inside)
    return (firsts, numbers) if grid[0] == 1 else _number(numbers * grid[0] + z, firsts.shape[0] * grid[0], inside)


def _number(keys: Tensor, size: int, inside: Tensor) -> tuple[Tensor, Tensor]:
    rows, slots = torch.arange(keys.shape[0], dtype=torch.int32), (keys + 1) * inside
    first = rows.new_full([size + 1], 2**31 - 1).scatter_reduce(0, slots, rows, "amin").gather(0, slots)
    leads = (first == rows) & inside
    return leads.nonzero()[:, 0], leads.long().cumsum(0).gather(0, first.long()) * inside - 1


def _column_count(height: int, width: int) -> int:
    if height * width > MAX_COLUMNS:
        raise UserError(
            f"The range is {width:,} × {height:,} cells across, and an exported graph takes {MAX_COLUMNS:,}.\n"
            "Export a smaller data.point_range."
        )
    return height * width


def _arrivals(groups: Tensor, count: int) -> Tensor:
    """[N] how many earlier rows are in each row's group."""
    (ranked, order), rows = groups.sort(stable=True), torch.arange(groups.shape[0])
    starts = rows.new_full([count], 2**62).scatter_reduce(0, ranked, rows, "amin")
    return rows.scatter(0, order, rows - starts.gather(0, ranked))


def neighbor_table(keys: Tensor, grid: Triple, window: ConvGeometry) -> NeighborTable:
    """`ops.sparse_table.neighbor_table`, with the outputs in any order."""
    cells = out_cells = [keys // (grid[1] * grid[2]), keys // grid[2] % grid[1], keys % grid[2]]
    out_grid, out_keys = window.out_grid(grid), keys
    if not window.submanifold:
        out_cells = _reached(cells, out_grid, window)
        out_keys = (out_cells[0] * out_grid[1] + out_cells[1]) * out_grid[2] + out_cells[2]

    # On a grid that is padded to hold every window, no step needs a check of its bounds. Page 0 stays empty.
    depth, height, width = ((n - 1) * s + k for n, s, k in zip(out_grid, window.stride, window.kernel, strict=True))
    z, y, x = (axis + padding for axis, padding in zip(cells, window.padding, strict=True))
    rows, column = torch.arange(keys.shape[0], dtype=torch.int32), y * width + x
    page = rows.new_zeros(_column_count(height, width)).scatter_reduce(0, column, (rows + 1) * depth, "amax")
    pages = rows.new_full([(keys.shape[0] + 1) * depth], -1).scatter(0, page.gather(0, column) + z, rows)

    z, y, x = (axis * stride for axis, stride in zip(out_cells, window.stride, strict=True))
    steps = torch.tensor([[dy * width + dx] for dy in range(window.kernel[1]) for dx in range(window.kernel[2])])
    starts = _take(page, y * width + x + steps) + z
    sources = _take(pages, starts + torch.arange(window.kernel[0])[:, None, None]).flatten(0, 1)
    return NeighborTable(window, keys.shape[0], out_keys, sources)


def _reached(cells: Sequence[Tensor], out_grid: Triple, window: ConvGeometry) -> list[Tensor]:
    """The z, y and x of the output cells whose windows hold any of `cells`."""
    spans = []
    for at, size, kernel, stride, padding in zip(
        cells, out_grid, window.kernel, window.stride, window.padding, strict=True
    ):
        first, last = (at + padding - kernel + stride).clamp(min=0) // stride, (at + padding) // stride
        spans.append((first + torch.arange(ceil_div(kernel, stride))[:, None]).minimum(last.clamp(max=size - 1)))
    z, y, x = (axis.flatten() for axis in torch.broadcast_tensors(spans[0][:, None, None], spans[1][:, None], spans[2]))
    firsts, _ = number_cells(z, y, x, out_grid, z >= 0)
    return [axis.gather(0, firsts) for axis in (z, y, x)]


def _take(values: Tensor, indices: Tensor) -> Tensor:
    return values.gather(0, indices.flatten()).view_as(indices)


def sparse_conv(features: Tensor, weight: Tensor, table: NeighborTable) -> Tensor:
    """`ops.sparse_conv.sparse_conv`. The index -1 reads an appended row of zeros."""
    blocks = in_blocks(table.sources.T, CONV_BLOCK)
    weight = weight.reshape(-1, math.prod(weight.shape[1:])).T
    return joined(gathered_product(F.pad(features, (0, 0, 0, 1)), blocks, weight), table.keys.shape[0])
