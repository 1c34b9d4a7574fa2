"""Sparse convolution over a neighbour table, with gradients."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional as F

from pcdet_lite.ops.backend.arguments import as_rows
from pcdet_lite.ops.backend.dispatch import has_kernels, kernel, replaceable
from pcdet_lite.ops.backend.launch import launch_over
from pcdet_lite.ops.sparse_table import NeighborTable

CHANNEL_MULTIPLE = 16  # two vectors on the CPU, and a tensor core's side
WINDOW_BYTES = 1 << 27  # gathered at once on CUDA
NARROW = 16  # channels


@replaceable
def sparse_conv(features: Tensor, weight: Tensor, table: NeighborTable) -> Tensor:
    """[inputs, in] -> [outputs, out]. `weight` has spconv's layout, [out, z, y, x, in].

    The CPU computes in float32, as does a layer of few inputs. CUDA follows autocast, or else the features' type.
    """
    features = as_rows("features", features, beside=table.sources)
    if len(features) != table.inputs or weight.shape[1:] != (*table.window.kernel, features.shape[1]):
        raise ValueError(
            f"features {list(features.shape)} and weight {list(weight.shape)} do not fit a table of {table.inputs} "
            f"inputs and a kernel of {list(table.window.kernel)}."
        )
    if not has_kernels(features):
        return sparse_conv(features.cpu(), weight.cpu(), table.to("cpu")).to(features.device)
    dtype = torch.get_autocast_dtype("cuda") if torch.is_autocast_enabled("cuda") else features.dtype
    # A narrow input holds raw coordinates, which bfloat16 would round to steps wider than a voxel.
    dtype = torch.float32 if features.is_cpu or features.shape[1] < NARROW else dtype
    more_in, more_out = -features.shape[1] % CHANNEL_MULTIPLE, -len(weight) % CHANNEL_MULTIPLE
    features = F.pad(features, (0, more_in)) if more_in else features
    weights = F.pad(weight.flatten(1, 3).permute(1, 2, 0), (0, more_out, 0, more_in))
    output = _SparseConv.apply(features.to(dtype).contiguous(), weights.to(dtype).contiguous(), table)
    return output[:, : len(weight)].contiguous() if more_out else output


class _SparseConv(torch.autograd.Function):
    """`weights` is [steps, in, out]. Both passes only gather, so no sum depends on which thread came first."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, weights: Tensor, table: NeighborTable) -> Tensor:
        ctx.save_for_backward(features, weights)
        ctx.table = table
        output = features.new_empty(len(table.keys), weights.shape[2])
        _convolve(features, weights, table.sources, output)
        return output

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        (features, weights), table = ctx.saved_tensors, ctx.table
        grad_output, grad_features, grad_weights = grad_output.contiguous(), None, None
        if ctx.needs_input_grad[0]:
            grad_features = torch.empty_like(features)
            _convolve(grad_output, weights.transpose(1, 2).contiguous(), table.readers, grad_features)
        if ctx.needs_input_grad[1]:
            grad_weights = torch.empty_like(weights)
            weight_grad(features, grad_output, table.sources, grad_weights)
        return grad_features, grad_weights, None


@kernel("sparse_conv", writes=["output"])
def _convolve(features: Tensor, weights: Tensor, table: Tensor, output: Tensor) -> None:
    for rows, windows in _windows(features, table):
        torch.mm(windows, weights.flatten(0, 1), out=output[rows])


@kernel("sparse_conv_weight_grad", writes=["grad_weights"])
def weight_grad(features: Tensor, grad_output: Tensor, table: Tensor, grad_weights: Tensor) -> None:
    sums = grad_weights.zero_().flatten(0, 1)
    for rows, windows in _windows(features, table):
        torch.addmm(sums, windows.T, grad_output[rows], out=sums)


def _windows(features: Tensor, table: Tensor) -> Iterator[tuple[slice, Tensor]]:
    """Runs of outputs, and their windows as `[run, steps·in]`."""
    (steps, outputs), words = table.shape, features.view(torch.int64)
    run = max(WINDOW_BYTES // (steps * features.shape[1] * features.itemsize), 1)
    for first in range(0, outputs, run):
        windows = words.new_empty(min(run, outputs - first), steps * words.shape[1])
        arguments = (words, *words.shape, table, steps, outputs, first, len(windows), windows)
        launch_over(windows.numel(), "sparse_conv.cu", "gather_windows", *arguments)
        yield slice(first, first + run), windows.view(features.dtype)
