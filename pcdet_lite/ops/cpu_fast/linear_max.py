"""A linear layer and the maximum over runs of rows as one op, whose backward pass visits only the winning rows."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from pcdet_lite.ops.backend.dispatch import kernel
from pcdet_lite.ops.segment import run_max


class LinearMax(torch.autograd.Function):
    """Float32 on the CPU: `segment_max(rows @ weight.T, offsets)`, then the rows' mean [in] and covariance [in, in].

    The moments of every output follow from those two, so the outputs need not be kept for a batch norm.
    """

    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, offsets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        maxima, winners = run_max(rows @ weight.T, offsets, offsets.new_empty(0))
        mean = rows.mean(dim=0)
        centred = rows - mean
        ctx.save_for_backward(rows, weight, winners, mean)
        return maxima, mean, centred.T @ centred / len(rows)

    @staticmethod
    @once_differentiable
    def backward(
        ctx: Any, grad_maxima: Tensor, grad_mean: Tensor, grad_covariance: Tensor
    ) -> tuple[Tensor | None, ...]:
        rows, weight, winners, mean = ctx.saved_tensors
        spread = (grad_covariance + grad_covariance.T) / len(rows)
        grad_rows = torch.addmm(grad_mean / len(rows) - mean @ spread, rows, spread)
        grad_weight = weight.new_zeros(weight.shape)
        _backward(rows.contiguous(), weight.contiguous(), winners, grad_maxima.contiguous(), grad_rows, grad_weight)
        return grad_rows, grad_weight, None


@kernel("linear_max_backward", writes=["grad_rows", "grad_weight"], cpu_only=True)
def _backward(
    rows: Tensor, weight: Tensor, winners: Tensor, grad_maxima: Tensor, grad_rows: Tensor, grad_weight: Tensor
) -> None: ...
