"""The training targets of `CenterHead`: the heatmap, and the cells that learn each box."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pcdet_lite.nn.nms import aabb_sizes
from pcdet_lite.ops.backend.arguments import constant
from pcdet_lite.structures import Batch

MIN_OVERLAP = 0.1
MIN_RADIUS = 2


@dataclass(frozen=True)
class Grid:
    """The cells of a map that covers a batch's extent. Pairs are x, y."""

    low: Tensor  # [2]
    cell: Tensor  # [2]
    last: Tensor  # [2] int64: the last column and row
    height: int
    width: int

    @classmethod
    def over(cls, batch: Batch, height: int, width: int) -> "Grid":
        x_min, y_min, _, x_max, y_max, _ = batch.extent
        pairs = [x_min, y_min], [(x_max - x_min) / width, (y_max - y_min) / height], [width - 1, height - 1]
        low, cell, last = constant(pairs, batch.boxes)
        return cls(low, cell, last.long(), height, width)

    def index(self, cloud: Tensor, cells: Tensor) -> Tensor:
        """Return the flat indices of `[..., 2]` cells among the batch's B·H·W."""
        return (cloud * self.height + cells[..., 1]) * self.width + cells[..., 0]

    def holds(self, cells: Tensor) -> Tensor:
        return ((cells >= 0) & (cells <= self.last)).all(dim=-1)


@dataclass(frozen=True)
class Centres:
    """The batch's M boxes on a grid."""

    grid: Grid
    position: Tensor  # [M, 2] in cells
    peak: Tensor  # [M, 2] int64: the cell that holds it
    cloud: Tensor  # [M]
    counted: Tensor  # [M] bool: neither ignored nor off the map

    @classmethod
    def of(cls, batch: Batch, grid: Grid) -> "Centres":
        position = (batch.boxes[:, :2] - grid.low) / grid.cell
        peak = position.floor().long()
        return cls(grid, position, peak, batch.box_cloud, ~batch.box_ignore & grid.holds(peak))


def gaussian_radius(sizes: Tensor) -> Tensor:
    """Return `[M]` int64 radii for `[M, 2]` sides in cells, by CenterPoint's formula, which is not the exact root."""
    sides, area, overlap = sizes.sum(dim=1), sizes.prod(dim=1), MIN_OVERLAP
    # Of its three radii, the other two are never below half the sum of the sides, and this one never above.
    radius = (overlap**2 * sides**2 + 4 * overlap * (1 - overlap) * area).sqrt() - overlap * sides
    return radius.long().clamp(min=MIN_RADIUS)


def draw_heatmap(batch: Batch, centres: Centres, channel: Tensor, channels: int) -> tuple[Tensor, Tensor]:
    """Return the heatmap `[B·H·W, channels]`, with a Gaussian in each box's `channel`, and the ignored cells `[B·H·W]`.

    The cells under an ignored box, or under its Gaussian's window, are ignored.
    """
    grid, counted = centres.grid, centres.counted
    radius = gaussian_radius(batch.boxes[:, 3:5] / grid.cell)[:, None]
    outline = (aabb_sizes(batch.boxes) / grid.cell / 2).ceil().long()
    reach = torch.where(counted[:, None], radius, outline.maximum(radius))
    box, cells = _windows((centres.peak - reach).clamp(min=0), (centres.peak + reach).minimum(grid.last))

    sigma = (2 * radius[box] + 1) / 6
    values = torch.exp(-((cells - centres.peak[box]) / sigma).square().sum(dim=1) / 2) * counted[box]
    index, size = grid.index(centres.cloud[box], cells), len(batch) * grid.height * grid.width
    heat = values.new_zeros(size * channels).scatter_reduce_(0, index * channels + channel[box], values, "amax")
    ignored = values.new_zeros(size).index_add_(0, index, (~counted[box]).float()) > 0
    return heat.view(size, channels), ignored


def regressing_cells(centres: Centres, group: Tensor, groups: int, reach: int, clouds: int) -> tuple[Tensor, ...]:
    """Find the K cells within `reach` of each of M peaks. Only a peak's own cell may serve two boxes of one `group`.

    Returns:
        `[M, K]` their rows among the B·H·W·groups box codes, `[M, K, 2]` the centre's offset from each cell's low
        corner, and `[M, K]` each cell's share of its box's loss.
    """
    grid, steps = centres.grid, torch.arange(-reach, reach + 1, device=group.device)
    steps = torch.cartesian_prod(steps, steps)
    cells = centres.peak[:, None] + steps
    usable = centres.counted[:, None] & grid.holds(cells)
    rows = (grid.index(centres.cloud[:, None], cells) * groups + group[:, None]) * usable
    offsets = centres.position[:, None] - cells

    distance = (offsets - 0.5).square().sum(dim=-1).where(usable, torch.inf)
    nearest = distance.new_empty(clouds * grid.height * grid.width * groups)
    nearest.scatter_reduce_(0, rows.flatten(), distance.flatten(), "amin", include_self=False)
    serves = (distance == nearest[rows]) | (steps == 0).all(dim=1)
    weights = (usable & serves) / (1 + distance)
    return rows, offsets, weights / weights.sum(dim=1, keepdim=True).clamp(min=1e-6)


def _windows(first: Tensor, last: Tensor) -> tuple[Tensor, Tensor]:
    """List the E cells of M windows from `first` to `last`: `[E]` each one's window, and `[E, 2]` its x and y."""
    sides = (last - first + 1).clamp(min=0)
    areas = sides.prod(dim=1)
    window = torch.repeat_interleave(areas)
    rank = torch.arange(len(window), device=window.device) - (areas.cumsum(0) - areas)[window]
    width = sides[window, 0]
    return window, first[window] + torch.stack([rank % width, rank // width], dim=1)
