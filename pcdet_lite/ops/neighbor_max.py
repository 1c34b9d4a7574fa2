"""Max pooling over neighbourhoods, which may overlap."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from pcdet_lite.ops.backend.arguments import as_neighbors, as_rows
from pcdet_lite.ops.backend.dispatch import kernel, on_any_device
from pcdet_lite.ops.backend.launch import launch_over


@on_any_device
def neighbor_max(features: Tensor, neighbors: Tensor) -> Tensor:
    """[N, C] -> [M, C]: the maximum over each row of `neighbors`, as `ball_query` returns them, and 0 over none."""
    features = as_rows("features", features)
    return NeighborMax.apply(features.float().contiguous(), as_neighbors(neighbors, beside=features)).to(features.dtype)


class NeighborMax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, neighbors: Tensor) -> Tensor:
        maxima = features.new_empty(len(neighbors), features.shape[1])
        winners = torch.empty_like(maxima, dtype=torch.int32)
        _max(features, neighbors, maxima, winners)
        ctx.save_for_backward(winners)
        ctx.points = len(features)
        return maxima

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_maxima: Tensor) -> tuple[Tensor, None]:
        (winners,) = ctx.saved_tensors
        grad = grad_maxima.new_zeros(ctx.points + 1, grad_maxima.shape[1])  # row 0 serves winner -1
        return grad.scatter_add_(0, winners.long().add_(1), grad_maxima)[1:], None


@kernel("neighbor_max", writes=["maxima", "winners"])
def _max(features: Tensor, neighbors: Tensor, maxima: Tensor, winners: Tensor) -> None:
    arguments = (features, *features.shape, neighbors, *neighbors.shape, maxima, winners)
    launch_over(maxima.numel(), "neighbor_max.cu", "neighbor_max", *arguments)
