"""The maximum and the mean over runs of rows, with gradients."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from pcdet_lite.ops.backend.arguments import Array, Offsets, as_offsets, as_rows
from pcdet_lite.ops.backend.dispatch import kernel, on_any_device
from pcdet_lite.ops.backend.launch import C_TYPES, launch_over

# The kernels of the maximum compare floats as integers: each type's integer twin, and the bits of its infinity.
BITS = {
    torch.float16: (torch.int16, 0x7C00),
    torch.bfloat16: (torch.int16, 0x7F80),
    torch.float32: (torch.int32, 0x7F80_0000),
    torch.float64: (torch.int64, 0x7FF0 << 48),
}


@on_any_device
def segment_max(values: Array, offsets: Offsets) -> Tensor:
    """The maximum over each run of rows. The gradient goes to the first maximum, and NaN is passed on.

    Args:
        values: `[E, C]` of any float type.
        offsets: `[S + 1]`; run `s` is `values[offsets[s]:offsets[s + 1]]`.

    Returns:
        `[S, C]` in the type of `values`, with 0 for an empty run.
    """
    values = as_rows("values", values)
    offsets = as_offsets("offsets", offsets, values)
    return RunMax.apply(values, offsets, offsets.new_empty(0))


def run_max(values: Tensor, offsets: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
    """The maxima, and the row of each. Where `rows` is not empty, the runs are of it, and it lists rows of `values`."""
    bits, infinity = BITS[values.dtype]
    maxima = values.new_empty(len(offsets) - 1, values.shape[1])
    winners = torch.empty_like(maxima, dtype=torch.int32)
    _max(values.contiguous().view(bits), offsets, rows, infinity, maxima.view(bits), winners)
    return maxima, winners


class RunMax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, offsets: Tensor, rows: Tensor) -> Tensor:
        maxima, winners = run_max(values, offsets, rows)
        ctx.save_for_backward(winners, offsets, rows)
        ctx.shape = values.shape
        return maxima

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_maxima: Tensor) -> tuple[Tensor, None, None]:
        winners, offsets, rows = ctx.saved_tensors
        bits, _ = BITS[grad_maxima.dtype]
        grad = grad_maxima.new_zeros(ctx.shape) if len(rows) else grad_maxima.new_empty(ctx.shape)
        _max_backward(grad_maxima.contiguous().view(bits), winners, offsets, rows, grad.view(bits))
        return grad, None, None


class RunMean(torch.autograd.Function):
    """`rows` as in `run_max`, and `row_run` [E] is its inverse: each row's run, or -1. Sums are made in float64."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, offsets: Tensor, rows: Tensor, row_run: Tensor) -> Tensor:
        wide = values.to(torch.promote_types(values.dtype, torch.float32)).contiguous()
        means = wide.new_empty(len(offsets) - 1, values.shape[1])
        _mean(wide, offsets, rows, means)
        ctx.save_for_backward(offsets, row_run)
        return means.to(values.dtype)

    @staticmethod
    def backward(ctx: Any, grad_means: Tensor) -> tuple[Tensor, None, None, None]:
        offsets, row_run = ctx.saved_tensors
        shares = torch.nn.functional.pad(grad_means / offsets.diff()[:, None], (0, 0, 1, 0))  # row 0 serves run -1
        return shares.index_select(0, row_run + 1), None, None, None


@kernel("segment_max", writes=["maxima", "winners"])
def _max(values: Tensor, offsets: Tensor, rows: Tensor, infinity: int, maxima: Tensor, winners: Tensor) -> None:
    name, runs = f"segment_max_{C_TYPES[values.dtype]}", _runs(values, offsets, rows)
    launch_over(maxima.numel(), "segment.cu", name, values, *runs, infinity, maxima, winners)


@kernel("segment_max_backward", writes=["grad"])
def _max_backward(grad_maxima: Tensor, winners: Tensor, offsets: Tensor, rows: Tensor, grad: Tensor) -> None:
    name, runs = f"segment_max_backward_{C_TYPES[grad.dtype]}", _runs(grad, offsets, rows)
    launch_over(winners.numel(), "segment.cu", name, grad_maxima, winners, *runs, grad)


@kernel("segment_mean", writes=["means"])
def _mean(values: Tensor, offsets: Tensor, rows: Tensor, means: Tensor) -> None:
    name, runs = f"segment_mean_{C_TYPES[values.dtype]}", _runs(values, offsets, rows)
    launch_over(means.numel(), "segment.cu", name, values, *runs, means)


def _runs(values: Tensor, offsets: Tensor, rows: Tensor) -> tuple[Tensor | int, ...]:
    """RUN_PARAMETERS in segment.cu."""
    return *values.shape, offsets, len(offsets) - 1, rows, len(rows)
