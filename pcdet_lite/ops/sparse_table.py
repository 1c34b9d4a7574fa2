"""Which occupied cells a sparse convolution joins. A cell's key is its index in a `[clouds, z, y, x]` array."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from pcdet_lite.ops.backend.arguments import constant
from pcdet_lite.ops.backend.dispatch import kernel, on_any_device
from pcdet_lite.ops.backend.launch import launch_over

Triple = tuple[int, int, int]  # along z, y, x


@dataclass(frozen=True)
class ConvGeometry:
    """A convolution's geometry. With no stride it is submanifold: its outputs are its inputs' cells."""

    kernel: Triple = (3, 3, 3)
    stride: Triple = (1, 1, 1)
    padding: Triple = (1, 1, 1)

    def __post_init__(self) -> None:
        if not all(1 <= stride <= size and 0 <= padding < size for size, stride, padding in self._axes):
            raise ValueError(f"A kernel must span its stride and more than its padding, or cells vanish: {self}.")
        if self.submanifold and any(size != 2 * padding + 1 for size, _, padding in self._axes):
            raise ValueError(f"A window with no stride must be odd and centred: {self}.")

    @property
    def submanifold(self) -> bool:
        return self.stride == (1, 1, 1)

    @property
    def steps(self) -> int:
        return math.prod(self.kernel)

    def out_grid(self, grid: Triple) -> Triple:
        """A dense convolution's, with one more cell where that would leave the last inputs in no window."""
        z, y, x = (
            1 + max(0, (cells + 2 * padding - size) // stride, math.ceil((cells + padding - size) / stride))
            for cells, (size, stride, padding) in zip(grid, self._axes, strict=True)
        )
        return z, y, x

    @property
    def _axes(self) -> list[Triple]:
        return list(zip(self.kernel, self.stride, self.padding, strict=True))


@dataclass(frozen=True)
class NeighborTable:
    window: ConvGeometry
    inputs: int
    keys: Tensor  # [outputs] int64, rising
    sources: Tensor  # [steps, outputs] int32: the input that each output reads at each step of its window, or -1

    @functools.cached_property
    def readers(self) -> Tensor:
        """[steps, inputs] int32: the output that reads each input at each step, or -1."""
        if self.window.submanifold:
            return self.sources.flip(0)
        outputs = torch.arange(len(self.keys), dtype=torch.int32, device=self.keys.device)
        readers = self.sources.new_full((self.window.steps, 1 + self.inputs), -1)  # column 0 takes the -1s
        return readers.scatter_(1, self.sources.long() + 1, outputs.expand_as(self.sources))[:, 1:].contiguous()

    @functools.cached_property
    def pairs(self) -> tuple[Tensor, Tensor, list[int]]:
        """[P] the input and [P] the output of each real pair, by step, and where each step's pairs start and end."""
        is_real = (self.sources >= 0) & (self.sources < self.inputs)
        starts = [0, *is_real.sum(dim=1).cumsum(0).tolist()]  # the one wait for the device
        places = is_real.flatten().nonzero_static(size=starts[-1])[:, 0]
        return self.sources.flatten()[places], (places % max(len(self.keys), 1)).int(), starts

    def to(self, device: torch.device | str) -> NeighborTable:
        return replace(self, keys=self.keys.to(device), sources=self.sources.to(device))


@on_any_device
def neighbor_table(keys: Tensor, grid: Triple, window: ConvGeometry) -> NeighborTable:
    """The table for the cells with these rising int64 `keys`. Every input lies in some output's window."""
    if keys.ndim != 1 or keys.dtype != torch.int64 or min(grid) < 1:
        raise ValueError(f"keys must be int64 [V] in a grid with cells, not {keys.dtype} {list(keys.shape)} in {grid}.")
    if keys.is_cpu and len(keys) and (keys[0] < 0 or (keys.diff() <= 0).any()):
        raise ValueError("keys must rise, from 0 or more.")
    geometry = constant([grid, window.out_grid(grid), window.kernel, window.stride, window.padding], keys, torch.int64)
    out_keys = keys = keys.contiguous()
    if not window.submanifold:
        most = math.prod(math.ceil(size / stride) for size, stride in zip(window.kernel, window.stride, strict=True))
        reached, count = keys.new_empty(len(keys) * most), keys.new_empty(1)
        _outputs(keys, geometry, reached, count)
        out_keys = reached[: int(count)].clone()
    sources = keys.new_empty(window.steps, len(out_keys), dtype=torch.int32)
    _neighbors(keys, out_keys, geometry, sources)
    return NeighborTable(window, len(keys), out_keys, sources)


@kernel("sparse_outputs", writes=["reached", "count"])
def _outputs(keys: Tensor, geometry: Tensor, reached: Tensor, count: Tensor) -> None:
    most = len(reached) // max(len(keys), 1)
    launch_over(len(keys), "sparse_table.cu", "list_outputs", keys, len(keys), geometry, most, reached.fill_(-1))
    # Not torch.unique, which would wait for the device once more.
    ranked = reached.sort().values
    is_new = ranked.diff(prepend=ranked.new_full([1], -1)) > 0
    reached.copy_(ranked.new_empty(1 + len(ranked)).scatter_(0, is_new.cumsum(0), ranked)[1:])  # slot 0 takes the -1s
    count.copy_(is_new.sum())


@kernel("sparse_neighbors", writes=["table"])
def _neighbors(in_keys: Tensor, out_keys: Tensor, geometry: Tensor, table: Tensor) -> None:
    arguments = (in_keys, len(in_keys), out_keys, len(out_keys), len(table), geometry, table)
    launch_over(table.numel(), "sparse_table.cu", "find_neighbors", *arguments)
