"""A whole detector as one graph: points in, boxes out."""

import copy
import json
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from pcdet_lite.deploy.capture import capture
from pcdet_lite.deploy.inputs import to_batch
from pcdet_lite.models import Detector
from pcdet_lite.structures import DataSpec, UserError

INPUTS = ("points", "thresholds")
OUTPUTS = ("boxes", "scores", "labels", "velocities")
EXAMPLE_POINTS = 1000  # tracing reads only the shape


class PointsToBoxes(nn.Module):
    """`Detector.predict` without tiles, in tensors alone."""

    def __init__(self, model: Detector) -> None:
        super().__init__()
        self.model = model

    def forward(self, points: Tensor, thresholds: Tensor) -> tuple[Tensor, ...]:
        data = self.model.untiled
        batch, origin, is_seen = to_batch(points, data, self.model.input_spec)
        (decoded,) = self.model.detect(batch, thresholds.min())  # type: ignore[arg-type]
        decoded = decoded[(is_seen & (decoded.scores >= thresholds.gather(0, decoded.labels))).nonzero()[:, 0]]
        decoded = decoded[decoded.scores.argsort(descending=True, stable=True)]
        scale = origin.new_tensor([data.length_scale] * 6 + [1])
        boxes = decoded.boxes.double() * scale + torch.cat([origin, origin.new_zeros(4)])
        velocities = [] if decoded.velocity is None else [decoded.velocity.float() * data.length_scale]
        return boxes.float(), decoded.scores.float(), decoded.labels.long(), *velocities


def detector_graph(model: Detector) -> onnx.ModelProto:
    """A detector as an ONNX model, with its input handling, decoding and suppression.

    Args:
        model: A detector on the CPU. The graph covers what it sees without tiles.

    Returns:
        A model from `points` [N, 3 + F] and `thresholds` [classes] to `boxes` [M, 7], `scores` [M], `labels` [M] and
        perhaps `velocities` [M, 2].

    Raises:
        UserError: The model does something that cannot be traced, or that ONNX cannot express.
    """
    data = model.untiled
    example = [torch.zeros(EXAMPLE_POINTS, 3 + len(data.features)), torch.zeros(len(data.classes))]
    with explained(model):
        graph = capture(PointsToBoxes(model), example, INPUTS, OUTPUTS, [{0: torch.export.Dim.DYNAMIC}, None])
    for name, values in (("N", graph.graph.input[:1]), ("M", graph.graph.output)):
        for value in values:
            value.type.tensor_type.shape.dim[0].dim_param = name
    return graph


def finished(graph: onnx.ModelProto, data: DataSpec, thresholds: np.ndarray) -> onnx.ModelProto:
    """The graph with `points` as its only input, and with its metadata. `thresholds` [classes] become constants."""
    graph = copy.deepcopy(graph)
    del graph.graph.input[1]
    graph.graph.initializer.append(onnx.numpy_helper.from_array(thresholds, INPUTS[1]))
    facts = {
        "classes": data.classes,
        "features": data.features,
        "point_range": data.view,
        "recentre": data.recentre,
        "score_thresholds": [round(threshold, 6) for threshold in thresholds.tolist()],
    }
    described = {key: json.dumps(value, ensure_ascii=False) for key, value in facts.items()}
    onnx.helper.set_model_props(graph, described | {"pcdet_lite_version": version("pcdet-lite")})
    return graph


@contextmanager
def explained(model: Detector) -> Iterator[None]:
    """Turn a failure to trace the model into a UserError that shows the line at fault."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # a plugin's code can raise anything on tensors that hold no values
        raise UserError(f"{type(model).__name__} cannot be exported. {_reason(error)}") from error


def _reason(error: BaseException) -> str:
    """The first cause, and the last line outside the libraries that led to it."""
    libraries = tuple(str(Path(module.__file__ or "").parent) for module in (torch, onnx))
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(libraries)]
    while error.__cause__ is not None:
        error = error.__cause__
    cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:300]}"
    return (
        f"At {frames[-1].filename}:{frames[-1].lineno}: {frames[-1].line}\n{cause}\n"
        "A graph cannot hold NumPy code, or Python branches and loops that depend on the points. See docs/export.md."
    )
