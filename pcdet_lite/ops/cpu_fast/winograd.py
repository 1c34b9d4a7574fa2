"""3×3 convolution on the CPU with a quarter of the multiplications: Winograd's F(4×4, 3×3).

Each 4×4 tile of a map becomes 36 terms, and a matrix product for each term does the convolution. A GPU needs none of
this, since cuDNN has it. Maps are contiguous float32 `[B, rows, columns, C]`, with C a multiple of 8.
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from pcdet_lite.ops.backend.dispatch import kernel

SIDE, TERMS = 4, 36
RUN = 255  # tiles whose terms stay in the cache. Odd, or the 36 planes would evict each other.
LINE_TERMS = torch.tensor([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]])  # 24 G
WEIGHT_TERMS = torch.kron(LINE_TERMS, LINE_TERMS).float() / 24**2  # [36, 9]


def convolve(cells: Tensor, weight: Tensor) -> Tensor:
    """`weight` is `[out, in, 3, 3]`, and the map gets a border of zeros."""
    terms = (WEIGHT_TERMS @ weight.permute(2, 3, 1, 0).reshape(9, -1)).view(TERMS, weight.shape[1], len(weight))
    output = cells.new_empty(*cells.shape[:3], len(weight))
    for first, tiles in _runs(cells):
        _inputs(cells, first, tiles)
        _outputs(tiles @ terms, first, output)
    return output


def weight_gradient(cells: Tensor, grad_output: Tensor) -> Tensor:
    """[out, in, 3, 3]."""
    terms = cells.new_zeros(TERMS, grad_output.shape[3], cells.shape[3])
    for (first, tiles), (_, grad_tiles) in zip(_runs(cells), _runs(grad_output), strict=True):
        _inputs(cells, first, tiles)
        _gradients(grad_output, first, grad_tiles)
        terms.baddbmm_(grad_tiles.mT, tiles)
    return (WEIGHT_TERMS.T @ terms.flatten(1)).T.reshape(*terms.shape[1:], 3, 3)


def _runs(cells: Tensor) -> Iterator[tuple[int, Tensor]]:
    """Each run's first tile, and room for its terms."""
    clouds, rows, columns, channels = cells.shape
    count = clouds * math.ceil(rows / SIDE) * math.ceil(columns / SIDE)
    for first in range(0, count, RUN):
        yield first, cells.new_empty(TERMS, min(RUN, count - first), channels)


@kernel("winograd_inputs", writes=["tiles"], cpu_only=True)
def _inputs(cells: Tensor, first: int, tiles: Tensor) -> None: ...


@kernel("winograd_gradients", writes=["tiles"], cpu_only=True)
def _gradients(grad_output: Tensor, first: int, tiles: Tensor) -> None: ...


@kernel("winograd_outputs", writes=["output"], cpu_only=True)
def _outputs(tiles: Tensor, first: int, output: Tensor) -> None: ...
