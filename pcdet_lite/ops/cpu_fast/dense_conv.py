"""2D convolution of channels-last maps. On the CPU it goes round the slow parts of torch's own."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional as F

from pcdet_lite.ops.backend.dispatch import float32_on_cpu
from pcdet_lite.ops.cpu_fast import winograd
from pcdet_lite.ops.sparse_conv import CHANNEL_MULTIPLE, weight_grad


def dense_conv(bev: Tensor, weight: Tensor, stride: int, padding: int) -> Tensor:
    """`F.conv2d` with a square kernel and no bias."""
    if bev.ndim != 4 or bev.shape[1] != weight.shape[1]:
        raise ValueError(f"The map must have shape [B, {weight.shape[1]}, rows, columns], not {list(bev.shape)}.")
    after, before, side, _ = weight.shape
    if not float32_on_cpu(bev, weight) or side == 1 or before % CHANNEL_MULTIPLE or after % CHANNEL_MULTIPLE:
        return F.conv2d(bev, weight, None, stride, padding)
    if (side, stride, padding) == (3, 1, 1):
        return _Winograd.apply(bev, weight)
    return _Direct.apply(bev, weight, stride, padding)


class _Winograd(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, bev: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(bev, weight)
        # Detached, since autograd would forbid a change in place to a view made here.
        return winograd.convolve(_cells(bev), weight).permute(0, 3, 1, 2).detach()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, Tensor]:
        (bev, weight), grad_output = ctx.saved_tensors, _cells(grad_output)
        grad_bev = winograd.convolve(grad_output, weight.flip(2, 3).transpose(0, 1))
        return grad_bev.permute(0, 3, 1, 2), winograd.weight_gradient(_cells(bev), grad_output)


class _Direct(torch.autograd.Function):
    """Torch's, but for the weight's gradient: with AVX2 and channels last, that takes six times its forward pass."""

    @staticmethod
    def forward(ctx: Any, bev: Tensor, weight: Tensor, stride: int, padding: int) -> Tensor:
        ctx.save_for_backward(bev, weight)
        ctx.stride, ctx.padding = stride, padding
        return F.conv2d(bev, weight, None, stride, padding)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, Tensor, None, None]:
        (bev, weight), stride, padding = ctx.saved_tensors, ctx.stride, ctx.padding
        geometry = ([stride] * 2, [padding] * 2, [1, 1], False, [0, 0], 1)
        grad_bev = torch.ops.aten.convolution_backward(grad_output, bev, weight, None, *geometry, [True, False, False])

        # A map is a sparse one with every cell occupied.
        cells, (after, before, side, _) = _cells(bev), weight.shape
        numbers = torch.arange(cells.shape[:3].numel(), dtype=torch.int32).view(cells.shape[:3])
        windows = F.pad(numbers, [padding] * 4, value=-1).unfold(1, side, stride).unfold(2, side, stride)
        table, grad_weight = windows.reshape(-1, side**2).T.contiguous(), weight.new_empty(side**2, before, after)
        weight_grad(cells.flatten(0, 2), _cells(grad_output).flatten(0, 2), table, grad_weight)
        return grad_bev[0], grad_weight.permute(2, 1, 0).reshape_as(weight), None, None


def _cells(bev: Tensor) -> Tensor:
    """[B, rows, columns, C], which is no copy of a channels-last map."""
    return bev.permute(0, 2, 3, 1).contiguous()
