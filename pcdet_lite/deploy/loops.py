# mypy: ignore-errors
"""The steps that loop, which tracing cannot record, in ONNX Script. Each is one op to torch, and is inlined later.

ONNX Script compiles this source and does not run it: `op.Scan` runs `step` on each row of its last inputs.
"""

from collections.abc import Callable
from typing import Any

import torch
from onnxscript import BOOL, FLOAT, INT32, INT64, graph, script
from onnxscript import opset18 as op
from torch import Tensor

LOOPS: dict[Any, Any] = {}  # torch's op: its ONNX function

_library = torch.library.Library("pcdet_lite_onnx", "DEF")


def traced_as(function: Any) -> Callable[[Callable[..., Tensor]], Callable[..., Tensor]]:
    """Make a torch op that exports as `function`. The decorated function only gives the result's shape and type."""

    def register(shape: Callable[..., Tensor]) -> Callable[..., Tensor]:
        _library.define(shape.__name__ + torch.library.infer_schema(shape, mutates_args=()))
        torch_op = getattr(torch.ops.pcdet_lite_onnx, shape.__name__).default
        torch.library.register_fake(torch_op, shape, lib=_library)
        LOOPS[torch_op] = function
        return torch_op

    return register


@script()
def _farthest_points(columns: FLOAT, count: int) -> INT64:
    ones = op.Expand(1.0, op.Shape(columns, end=1))  # a product with these sums three times as fast as ReduceSum

    @graph()
    def step(distances, pick, number):
        gaps = columns - op.Gather(columns, pick, axis=1)
        nearer = op.Min(distances, op.MatMul(ones, gaps * gaps))
        return nearer, op.ArgMax(nearer), op.Squeeze(pick)

    far, first = op.Expand(3e38, op.Shape(columns, start=1)), op.Constant(value_ints=[0])
    _, _last, picks = op.Scan(far, first, op.Range(0, count, 1), body=step, num_scan_inputs=1)
    return picks


@traced_as(_farthest_points)
def farthest_points(columns: Tensor, count: int) -> Tensor:
    """[D, N] -> [count] indices. Once every distinct point is taken, the rest are 0."""
    return columns.new_empty(count, dtype=torch.int64)


@script()
def _search_blocks(columns: FLOAT, blocks: FLOAT, shell: FLOAT, reach: float, count: int, nearest: bool) -> INT64:
    low, high = op.ReduceMin(blocks, [2]) - reach, op.ReduceMax(blocks, [2]) + reach
    wanted = op.Unsqueeze(op.Constant(value_int=count), [0])
    # The first `count` columns are always searched, so that there are enough to rank.
    always = op.Range(0, op.Squeeze(op.Shape(columns, start=1)), 1) < wanted
    x, y, _ = op.Split(columns, num_outputs=3)

    @graph()
    def step(centers, start, end):
        in_x, in_y = (x >= start[0]) & (x <= end[0]), (y >= start[1]) & (y <= end[1])
        rows = op.Squeeze(op.NonZero(op.Squeeze(in_x & in_y, [0]) | always), [0])
        dx = op.Gather(x, rows, axis=1) - op.Unsqueeze(centers[0], [1])
        dy = op.Gather(y, rows, axis=1) - op.Unsqueeze(centers[1], [1])
        dz = op.Gather(columns[2], rows) - op.Unsqueeze(centers[2], [1])
        squares = dx * dx + dy * dy + dz * dz
        if nearest:  # noqa: SIM108  (ONNX Script has no conditional expression)
            ranks = op.Identity(squares)
        else:
            ranks = op.Cast(squares >= shell[1], to=1) * 3e38
        if shell[0] > 0.0:
            ranks = op.Max(ranks, op.Cast((squares < shell[0]) & (squares > 0.0), to=1) * 3e38)
        best, slots = op.TopK(ranks, wanted, largest=0)  # ties go to the lowest index
        return op.Where(best < shell[1], op.Gather(rows, slots), -1)

    return op.Scan(blocks, low, high, body=step, num_scan_inputs=3)


@traced_as(_search_blocks)
def search_blocks(columns: Tensor, blocks: Tensor, shell: Tensor, reach: float, count: int, nearest: bool) -> Tensor:
    """[3, N >= count] points and [B, 3, M] centres -> [B, M, count] neighbours. `shell` is both radii, squared.

    Each block of centres is measured only against the points within `reach` of its outline.
    """
    return columns.new_empty(blocks.shape[0], blocks.shape[2], count, dtype=torch.int64)


@script()
def _gathered_product(features: FLOAT, blocks: INT64, weight: FLOAT) -> FLOAT:
    @graph()
    def step(table):
        return op.MatMul(op.Flatten(op.Gather(features, table)), weight)

    return op.Scan(blocks, body=step, num_scan_inputs=1)


@traced_as(_gathered_product)
def gathered_product(features: Tensor, blocks: Tensor, weight: Tensor) -> Tensor:
    """[N, C] features, [B, M, H] indices and [H·C, out] -> [B, M, out]. A block at a time stays in the cache."""
    return features.new_empty(*blocks.shape[:2], weight.shape[1])


@script()
def _touching_circles(a: FLOAT, b: FLOAT) -> INT64:
    pairs = op.Expand(op.Constant(value_int=0), [2, 0])
    for block in range((op.Squeeze(op.Shape(a, start=1)) + 127) / 128):
        first = op.Unsqueeze(block * 128, [0])
        part = op.Unsqueeze(op.Slice(a, first, first + 128, [1]), [2])
        dx, dy, reach = part[0] - b[0], part[1] - b[1], part[2] + b[2]
        found = op.NonZero(dx * dx + dy * dy <= reach * reach)
        pairs = op.Concat(pairs, found + first * op.Reshape([1, 0], [2, 1]), axis=1)
    return pairs


@traced_as(_touching_circles)
def touching_circles(a: Tensor, b: Tensor) -> Tensor:
    """[3, M] and [3, N] circles, as x, y and radius -> [2, P] the pairs that touch."""
    return a.new_empty(2, torch.library.get_ctx().new_dynamic_size(), dtype=torch.int64)


@script()
def _greedy_survivors(everyone: BOOL, better: INT64, worse: INT64) -> BOOL:
    alive = op.Cast(everyone, to=6)
    stays, unsettled = op.Identity(alive), op.Constant(value_int=1) > 0
    while unsettled:
        settled = op.ScatterElements(alive, worse, 1 - op.Gather(stays, better), reduction="min")
        unsettled = op.ReduceSum(op.Abs(settled - stays), keepdims=0) > 0
        stays = settled
    return stays > 0


@traced_as(_greedy_survivors)
def greedy_survivors(everyone: Tensor, better: Tensor, worse: Tensor) -> Tensor:
    """[M] true values -> [M] which boxes stay, if each `worse[p]` goes when `better[p]` stays."""
    return torch.empty_like(everyone)


@script()
def _shuffle_draws(positions: INT64, stream: INT32, largest_span: int) -> INT64:
    draws, used = op.Constant(value_ints=[0]), op.Constant(value_ints=[0])
    top, span = op.Shape(positions) - 1, op.Unsqueeze(op.Constant(value_int=largest_span), [0])
    draws, going = op.Slice(draws, [0], [0]), op.Squeeze(span > 1)
    while going:  # over the positions that have as many bits
        half = span / 2
        if op.Squeeze(top >= half):
            steps = top - half + 1
            values = op.Mod(op.Cast(op.Slice(stream, used, used + 3 * steps + 64), to=7), span)
            # Whether a value is taken depends on how many were taken before it. A few rounds settle that.
            taken, unsettled = op.Cast(values <= top, to=7), op.Squeeze(span > 1)
            while unsettled:
                settled = op.Cast(values <= op.Max(top - op.CumSum(taken, 0, exclusive=1), half), to=7)
                unsettled = op.ReduceMax(op.Abs(settled - taken), keepdims=0) > 0
                taken = settled
            rows = op.Slice(op.Squeeze(op.NonZero(taken), [0]), [0], steps)
            draws = op.Concat(draws, op.Gather(values, rows), axis=0)
            used, top = used + op.Gather(rows, [-1]) + 1, half - 1
        span = half
        going = op.Squeeze(span > 1)
    return op.Gather(op.Concat(draws, [0], axis=0), op.Shape(positions) - 1 - positions)


@traced_as(_shuffle_draws)
def shuffle_draws(positions: Tensor, stream: Tensor, largest_span: int) -> Tensor:
    """`arange(n)` -> [n] the position with which NumPy's shuffle swaps each, given its stream of random numbers.

    From the last position down, it takes the next number that, cut to the position's bits, is not above it.
    """
    return torch.empty_like(positions)
