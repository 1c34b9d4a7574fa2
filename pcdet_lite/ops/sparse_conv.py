"""Sparse convolution over a neighbour table, with gradients."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional as F

from pcdet_lite.ops.backend.arguments import as_rows
from pcdet_lite.ops.backend.dispatch import has_kernels, kernel, replaceable
from pcdet_lite.ops.backend.precision import exact_products
from pcdet_lite.ops.sparse_table import NeighborTable

CHANNEL_MULTIPLE = 16  # two vectors on the CPU, and a tensor core's side
PAIR_BYTES = 1 << 26  # of the rows that are gathered, or multiplied, at once on CUDA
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
    convolution = _ByTable if features.is_cpu else _ByPairs
    with exact_products(features.shape[1] - more_in < NARROW):
        output = convolution.apply(features.to(dtype).contiguous(), weights.to(dtype).contiguous(), table)
    return output[:, : len(weight)].contiguous() if more_out else output


class _ByTable(torch.autograd.Function):
    """On the CPU. `weights` is [steps, in, out]. Both passes only gather, so no sum depends on the threads."""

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


class _ByPairs(torch.autograd.Function):
    """On a GPU: gather the real pairs' inputs, multiply them step by step, and add the products to the outputs."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, weights: Tensor, table: NeighborTable) -> Tensor:
        ctx.save_for_backward(features, weights)
        ctx.table = table
        output = features.new_zeros(len(table.keys), weights.shape[2], dtype=torch.float32)
        for inputs, outputs, steps in _runs(table, weights):
            output.index_add_(0, outputs, _multiplied(features.index_select(0, inputs), weights, steps).float())
        return output.to(features.dtype)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        (features, weights), table = ctx.saved_tensors, ctx.table
        grad_features, grad_weights = torch.zeros_like(features, dtype=torch.float32), torch.zeros_like(weights)
        for inputs, outputs, steps in _runs(table, weights):
            grads, rows = grad_output.index_select(0, outputs), features.index_select(0, inputs)
            for step, part in steps:
                grad_weights[step].addmm_(rows[part].T, grads[part])
            if ctx.needs_input_grad[0]:
                grad_features.index_add_(0, inputs, _multiplied(grads, weights.transpose(1, 2), steps).float())
        return grad_features.to(features.dtype) if ctx.needs_input_grad[0] else None, grad_weights, None


def _runs(table: NeighborTable, weights: Tensor) -> Iterator[tuple[Tensor, Tensor, list[tuple[int, slice]]]]:
    """The pairs in runs of bounded size: their inputs, their outputs, and which of them each step joins."""
    (inputs, outputs, starts), length = table.pairs, PAIR_BYTES // (4 * max(weights.shape[1:]))
    for first in range(0, starts[-1], length):
        ends = [min(max(start - first, 0), length) for start in starts]
        steps = [(step, slice(low, high)) for step, (low, high) in enumerate(pairwise(ends)) if low < high]
        yield inputs[first : first + length], outputs[first : first + length], steps


def _multiplied(rows: Tensor, weights: Tensor, steps: list[tuple[int, slice]]) -> Tensor:
    products = rows.new_empty(len(rows), weights.shape[2])
    for step, part in steps:
        torch.mm(rows[part], weights[step], out=products[part])
    return products


@kernel("sparse_conv", writes=["output"], cpu_only=True)
def _convolve(features: Tensor, weights: Tensor, table: Tensor, output: Tensor) -> None: ...


@kernel("sparse_conv_weight_grad", writes=["grad_weights"], cpu_only=True)
def weight_grad(features: Tensor, grad_output: Tensor, table: Tensor, grad_weights: Tensor) -> None: ...
