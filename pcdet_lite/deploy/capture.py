"""Record a module as an ONNX model, with each kernel replaced by a twin that ONNX can express."""

import contextlib
import io
import logging
import operator
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import onnx
import onnx_ir as ir
import torch
from onnx_ir.passes import common as passes
from onnxscript import opset18, optimizer
from torch import Tensor, nn

from pcdet_lite import ops
from pcdet_lite.deploy import cells, neighbors
from pcdet_lite.deploy.loops import LOOPS
from pcdet_lite.nn import nms
from pcdet_lite.ops import kernel_points, neighbor_max, reference, sparse_conv, sparse_table
from pcdet_lite.ops.backend.dispatch import replaced

OPSET = 18  # the first whose scatter takes a maximum
op: Any = opset18  # it takes Python lists as constants, which its annotations do not say

TWINS: dict[Any, Any] = {
    ops.voxelize: cells.voxelize,
    sparse_table.neighbor_table: cells.neighbor_table,
    sparse_conv.sparse_conv: cells.sparse_conv,
    ops.farthest_point_sample: neighbors.farthest_point_sample,
    ops.ball_query: neighbors.ball_query,
    ops.box_query: neighbors.box_query,
    ops.segment_max: neighbors.segment_max,
    ops.nms_bev: neighbors.nms_bev,
    nms.overlapping_pairs: neighbors.overlapping_pairs,
    nms.greedy_survivors: neighbors.greedy_survivors,
    neighbor_max.neighbor_max: reference.neighbor_max,
    kernel_points.kernel_sums: reference.kernel_sums,
}


def _stable_sort(values: Any, stable: bool = True, dim: int = -1, descending: bool = False) -> Any:
    """TopK is stable by its specification."""
    return op.TopK(values, op.Gather(op.Shape(values), [dim]), axis=dim, largest=descending)


def _searchsorted(ranked: Any, values: Any, out_int32: bool = False, right: bool = False) -> Any:
    """Each value against all. The models look up only a few."""
    before = (op.LessOrEqual if right else op.Less)(ranked, op.Unsqueeze(values, [-1]))
    counted = op.Cast(before, to=onnx.TensorProto.INT32 if out_int32 else onnx.TensorProto.INT64)
    return op.ReduceSum(counted, [-1], keepdims=False)


def _index_add(sums: Any, dim: int, index: Any, values: Any) -> Any:
    """Torch's own uses ScatterND, whose threads in ONNX Runtime race where an index repeats."""
    others = [axis for axis in range(len(values.shape)) if axis != dim % len(values.shape)]
    spread = op.Expand(op.Unsqueeze(index, others), op.Shape(values)) if others else index
    return op.ScatterElements(sums, spread, values, axis=dim, reduction="add")


def _amax(values: Any, dim: Sequence[int] = (), keepdim: bool = False) -> Any:
    """Torch's own needs a `dim`."""
    return op.ReduceMax(values, dim or None, keepdims=keepdim)


def _hypot(x: Any, y: Any) -> Any:
    return op.Sqrt(op.Add(op.Mul(x, x), op.Mul(y, y)))


def _at_most(size: Any, bound: Any) -> Any:
    """Torch asserts a bound on each size, which may not fit in 64 bits."""
    return op.LessOrEqual(size, min(bound, 2**63 - 1) if isinstance(bound, int) else bound)


TRANSLATIONS: dict[Any, Any] = {
    operator.le: _at_most,
    torch.ops.aten.sort.stable: _stable_sort,
    torch.ops.aten.searchsorted.Tensor: _searchsorted,
    torch.ops.aten.index_add.default: _index_add,
    torch.ops.aten.amax.default: _amax,
    torch.ops.aten.hypot.default: _hypot,
}


def capture(
    module: nn.Module,
    example: Sequence[Tensor],
    inputs: Sequence[str],
    outputs: Sequence[str],
    dynamic_shapes: Any = None,
) -> onnx.ModelProto:
    """The module in eval mode as an ONNX model of standard operators, with these names for its inputs and outputs."""
    with replaced(TWINS), torch.no_grad(), _quietly():
        program = torch.export.export(module.eval(), tuple(example), dynamic_shapes=dynamic_shapes, strict=False)
        exported = torch.onnx.export(
            program,
            input_names=inputs,
            output_names=outputs,
            opset_version=OPSET,
            dynamo=True,
            custom_translation_table=LOOPS | TRANSLATIONS,
            optimize=False,
            verbose=False,
        )
        assert exported is not None
        _simplify(exported.model)
    model = exported.model_proto
    _strip(model.graph)
    del model.metadata_props[:]
    return model


def _simplify(model: ir.Model) -> None:
    """Torch's own optimizer also fuses operators, which takes long, and which runtimes do when they load a file."""
    optimizer.inline(model)
    optimizer.fold_constants(model, onnx_shape_inference=True)
    optimizer.remove_unused_nodes(model)
    ir.passes.Sequential(
        passes.RemoveUnusedOpsetsPass(),
        passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0),
        passes.LiftSubgraphInitializersToMainGraphPass(),
        passes.DeduplicateInitializersPass(),
        passes.CommonSubexpressionEliminationPass(),
        passes.OutputFixPass(),
        passes.NameFixPass(),
    )(model)


def _strip(graph: onnx.GraphProto) -> set[str]:
    """Remove torch's notes, which hold source paths, and unused constants. Returns the names that are used."""
    del graph.metadata_props[:]
    for part in (*graph.node, *graph.input, *graph.output, *graph.value_info):
        del part.metadata_props[:]
    used = {name for node in graph.node for name in node.input} | {value.name for value in graph.output}
    for attribute in (attribute for node in graph.node for attribute in node.attribute if attribute.HasField("g")):
        used |= _strip(attribute.g)
    for constant in [constant for constant in graph.initializer if constant.name not in used]:
        graph.initializer.remove(constant)
    return used


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns of its own internals, and on an error prints all that it has traced."""
    disabled = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(disabled)
