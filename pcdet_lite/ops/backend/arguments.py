"""Checks of shapes and types that the ops share. Values are checked by the CPU kernels, so CUDA never has to wait."""

import operator
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

Array = Tensor | np.ndarray
Offsets = Array | Sequence[int]

MAX_ROWS = 2**31 - 2  # kernels number rows in 32 bits


def as_tensor(value: Array | Sequence) -> Tensor:
    """Shares a NumPy array's memory where torch can."""
    if isinstance(value, Tensor):
        return value
    array = np.asarray(value)
    shareable = array.flags.writeable and all(step >= 0 and step % array.itemsize == 0 for step in array.strides)
    return torch.from_numpy(array if shareable else array.copy())


def constant(values: Sequence, beside: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """Numbers on a tensor's device. `new_tensor` would wait for the GPU to finish its queue."""
    return torch.tensor(values, dtype=dtype).to(beside.device, non_blocking=True)


def as_rows(name: str, value: Array, columns: int | None = None, *, beside: Tensor | None = None) -> Tensor:
    """`value` as a floating-point `[N, columns]` tensor, which must be on the device of `beside`."""
    rows = as_tensor(value)
    if rows.ndim != 2 or columns not in (None, rows.shape[1]):
        raise ValueError(f"{name} must have shape [N, {columns or 'C'}], not {list(rows.shape)}.")
    if not rows.is_floating_point():
        raise TypeError(f"{name} must hold floating-point numbers, not {rows.dtype}.")
    if rows.shape[0] > MAX_ROWS:
        raise ValueError(f"{name} has {rows.shape[0]:,} rows, and the ops take at most {MAX_ROWS:,}. Split it.")
    if beside is not None and rows.device != beside.device:
        raise ValueError(f"{name} is on {rows.device}, but the first argument is on {beside.device}.")
    return rows


def as_boxes(name: str, value: Array, *, beside: Tensor | None = None) -> Tensor:
    """Contiguous float64 `[M, 7]`, with no gradient."""
    return as_rows(name, value, 7, beside=beside).detach().double().contiguous()


def as_neighbors(value: Array, *, beside: Tensor) -> Tensor:
    """Contiguous int64 `[M, H]`, as `ball_query` returns it."""
    table = as_tensor(value)
    if table.ndim != 2 or table.dtype != torch.int64 or table.device != beside.device:
        found = f"{table.dtype} {list(table.shape)} on {table.device}"
        raise ValueError(f"neighbors must be int64 [M, H] on {beside.device}, not {found}.")
    return table.contiguous()


def as_offsets(name: str, value: Offsets | None, rows: Tensor) -> Tensor:
    """Contiguous int64 `[B + 1]` on the device of `rows`. None means one cloud."""
    if value is None:
        return torch.arange(2, device=rows.device) * rows.shape[0]  # a copy from the host would wait for the GPU
    offsets = as_tensor(value)
    if offsets.ndim != 1 or offsets.shape[0] < (2 if rows.shape[0] else 1):
        raise ValueError(f"{name} must have shape [B + 1], running from 0 to {len(rows)}, not {list(offsets.shape)}.")
    if offsets.dtype not in (torch.int32, torch.int64):
        raise TypeError(f"{name} must hold int32 or int64, not {offsets.dtype}.")
    return offsets.to(rows.device, torch.int64).contiguous()


def paired_offsets(
    offsets: Offsets | None, xyz: Tensor, other_name: str, other_offsets: Offsets | None, others: Tensor
) -> tuple[Tensor, Tensor]:
    """The offsets of the points and of something else that is packed by the same clouds."""
    first, second = as_offsets("offsets", offsets, xyz), as_offsets(other_name, other_offsets, others)
    if first.shape != second.shape:
        raise ValueError(
            f"offsets describes {len(first) - 1} clouds and {other_name} {len(second) - 1}. "
            "Give both, for the same clouds."
        )
    return first, second


def as_count(name: str, value: int, least: int = 0) -> int:
    count = operator.index(value)
    if count < least:
        raise ValueError(f"{name} must be at least {least}, not {count}.")
    return count


def running_count(counts: Tensor) -> Tensor:
    """[N] -> [N + 1], from 0: the offsets of runs of these lengths."""
    return torch.nn.functional.pad(counts.cumsum(0), (1, 0))


def cloud_of_rows(offsets: Tensor, rows: int) -> Tensor:
    """[rows] the cloud that owns each row, a valid one whatever `offsets` holds."""
    return torch.bucketize(torch.arange(rows, device=offsets.device), offsets[1:-1], right=True)


def local_float32(xyz: Tensor, offsets: Tensor, sphere_centers: Tensor, anchor_offsets: Tensor) -> Tensor:
    """Contiguous float32 with no gradient. Map coordinates first move next to their cloud's first anchor.

    The move is a whole number of 1,024 m steps, so a cloud that is already near the origin stays as it is.
    """
    xyz = xyz.detach()
    if torch.float64 in (xyz.dtype, sphere_centers.dtype) and len(sphere_centers):
        firsts = sphere_centers.detach()[anchor_offsets[:-1].clamp(0, len(sphere_centers) - 1)].double()
        origins = (firsts / 1024).round().nan_to_num(0, 0, 0) * 1024
        xyz = xyz - origins[cloud_of_rows(offsets, len(xyz))]
    return xyz.float().contiguous()
