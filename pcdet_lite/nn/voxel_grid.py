"""The voxel grid, its limits, and the choice of a voxel size for `auto`."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pcdet_lite.structures import Choice, DataSpec, DataStats, UserError

log = logging.getLogger(__name__)

ROUND_SIZES = (1.0, 1.25, 1.6, 2.0, 2.5, 3.2, 4.0, 5.0, 6.4, 8.0, 10.0)
MIN_OBJECTS_ACROSS = 16  # finer cells would only shrink what the network sees of an object
MIN_VOXELS_ALONG, HOPELESS_VOXELS_ALONG = 2.0, 0.5  # an object's length
MAX_MAP_CELLS, MAX_DEPTH = 2048**2, 1024


@dataclass(frozen=True)
class VoxelGrid:
    """A model's voxels, in its frame. Each batch's extent sets the cells along x and y; those along z are fixed.

    Args:
        size: A voxel's sides along x, y and z.
        bottom: The z of the lowest layer's floor.
        depth: The layers along z: 1 for pillars.
    """

    size: tuple[float, float, float]
    bottom: float
    depth: int

    @classmethod
    def over(cls, data: DataSpec, voxel_size: Sequence[float]) -> "VoxelGrid":
        """Return the grid that covers the height of the data's range. A `voxel_size` of (x, y) makes pillars."""
        bottom, top = data.extent[2::3]
        x, y, z = (*voxel_size, top - bottom)[:3]
        # Round first: 2.1 / 0.3 is just over 7. With an odd depth, a window of 3 and stride 2 ends at the top.
        depth = math.ceil(round((top - bottom) / z, 4)) | 1
        if depth > MAX_DEPTH:
            raise UserError(
                f"model.voxel_size {list(voxel_size)} cuts the height of data.point_range into {depth:,} cells, and "
                f"the limit is {MAX_DEPTH:,}.\nUse taller voxels or a lower range, or set model.voxel_size to auto."
            )
        return cls((x, y, z), bottom, depth)

    def bounds(self, extent: Sequence[float]) -> tuple[float, ...]:
        """Return the grid's xyz min and xyz max over a batch's `extent`, as `ops.voxelize` takes them."""
        return *extent[:2], self.bottom, *extent[3:5], self.bottom + self.depth * self.size[2]

    def map_size(self, extent: Sequence[float], stride: Sequence[int]) -> list[int]:
        """Return the cells along x and y of a dense map over `extent`. `stride` is its cell in voxels."""
        return [round((extent[3 + axis] - extent[axis]) / self.size[axis] / stride[axis]) for axis in (0, 1)]

    def check_map(self, extent: Sequence[float], stride: Sequence[int]) -> None:
        """Refuse a dense map that no device would hold."""
        width, height = self.map_size(extent, stride)
        if width * height > MAX_MAP_CELLS:
            raise UserError(
                f"model.voxel_size {list(self.size[:2])} over data.point_range makes a map of {width:,} × {height:,} "
                f"cells, and the limit is {MAX_MAP_CELLS:,}.\n"
                "Use wider voxels or a smaller range, or set model.voxel_size to auto."
            )


def choose_voxel_size(data: DataSpec, stats: DataStats, cells: Any) -> Choice:
    """Choose round sizes that cut the range into at most `cells[0]`² columns and, if given, `cells[1]` layers."""
    if not (isinstance(cells, list | tuple) and len(cells) in (1, 2) and all(type(n) is int and n > 0 for n in cells)):
        raise UserError(f"model.grid_cells cannot be {cells!r}: give [across], or [across, up], in whole cells.")
    width, length, height = (high - low for low, high in zip(data.extent[:3], data.extent[3:], strict=True))
    lengths = [max(stats.box_sizes[name][:2]) / data.length_scale for name in stats.class_counts]
    usual = float(np.quantile(lengths, 0.5, weights=list(stats.class_counts.values()), method="inverted_cdf"))
    span, least = math.sqrt(width * length), MIN_OBJECTS_ACROSS * usual
    side = _rounded_up(max(span, least) / cells[0])
    coarse = (
        f"To keep to model.grid_cells, this data.point_range needs voxels {side * data.length_scale:g} wide, but "
        f"objects are about {usual * data.length_scale:.3g} long.\nNarrow data.point_range, or raise model.grid_cells."
    )
    if usual < HOPELESS_VOXELS_ALONG * side:
        raise UserError(coarse)
    if usual < MIN_VOXELS_ALONG * side:
        log.warning(coarse)
    covered = "the range" if span >= least else f"a square of {MIN_OBJECTS_ACROSS} objects' lengths"
    reason = f"round sizes that cut {covered} into at most {' × '.join(map(str, [cells[0], *cells]))} cells"
    return Choice([side, side, *(_rounded_up(height / layers) for layers in cells[1:])], reason, is_length=True)


def _rounded_up(size: float) -> float:
    power = 10.0 ** math.floor(math.log10(size))
    return next(float(f"{step * power:.3g}") for step in ROUND_SIZES if step * power >= size * (1 - 1e-6))
