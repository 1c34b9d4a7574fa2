"""Rows in blocks of one size, as a graph's loops take them."""

import torch
from torch import Tensor


def in_blocks(rows: Tensor, size: int) -> Tensor:
    """[N >= 1, C] -> [blocks, size, C]. The last row fills the last block."""
    blocks = (rows.shape[0] + size - 1) // size
    filled = torch.arange(blocks * size).clamp(max=rows.shape[0] - 1)
    return rows.index_select(0, filled).view(blocks, size, rows.shape[1])


def joined(blocks: Tensor, count: int) -> Tensor:
    """[blocks, size, C] -> [count, C]: the rows without their filling."""
    return blocks.flatten(0, 1).index_select(0, torch.arange(count))
