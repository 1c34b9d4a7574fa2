"""Run an exported graph in ONNX Runtime, and compare its boxes with the checkpoint's."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime
import torch

from pcdet_lite.data.datasets.demo import Demo
from pcdet_lite.models import Detector
from pcdet_lite.processing.recentre import cloud_centre
from pcdet_lite.structures import DataSpec, Detections, UserError
from pcdet_lite.structures.geometry import wrap_angle

COMPARED = 50  # the best boxes, whatever their scores
BOX_TOLERANCE, SCORE_TOLERANCE = 0.01, 0.001  # in the model's metres and in radians
TIE = 2e-4  # of a score. Rounding decides which of the boxes within this survive suppression.
UNMATCHED_SHARE = 0.1  # rounding may also tip an overlap or a sampled point


@dataclass(frozen=True)
class Comparison:
    boxes: int  # of the checkpoint, that were compared
    unmatched: int
    box_difference: float  # the largest among the matched, in the data's unit and radians
    score_difference: float
    checkpoint_seconds: float
    graph_seconds: float

    def __str__(self) -> str:
        others = f" {self.unmatched} more differ, as rounding can tip a sample or an overlap." if self.unmatched else ""
        return (
            f"Largest difference in the best {self.boxes - self.unmatched} boxes: {self.box_difference:.2g} in a box, "
            f"and {self.score_difference:.2g} in a score.{others}\n"
            f"Time: {1000 * self.graph_seconds:.0f} ms in ONNX Runtime, and {1000 * self.checkpoint_seconds:.0f} ms "
            "from the checkpoint."
        )


def session_of(graph: onnx.ModelProto) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # or it would slow torch's turn
    return onnxruntime.InferenceSession(graph.SerializeToString(), options, ["CPUExecutionProvider"])


def verify_graph(model: Detector, graph: onnx.ModelProto, points: np.ndarray, thresholds: np.ndarray) -> Comparison:
    """Compare `detector_graph(model)` with the model on `points` [N, 3 + F]. They are timed with `thresholds`."""
    session = session_of(graph)

    def run(thresholds: np.ndarray) -> Detections:
        boxes, scores, labels, *velocity = session.run(None, {"points": points, "thresholds": thresholds})
        return Detections(boxes, scores, labels, model.data.classes, *velocity)

    # With no threshold, there are boxes to compare on any scan.
    expected, found = model.predict(points, 0.0, tile=False), run(np.zeros_like(thresholds))
    seconds = timed(lambda: model.predict(points, float(thresholds.min()), tile=False)), timed(lambda: run(thresholds))
    compare(found, expected, model.data, *seconds)
    return compare(expected, found, model.data, *seconds)


def compare(expected: Detections, found: Detections, data: DataSpec, *seconds: float) -> Comparison:
    """Raise a UserError unless the best of `expected`, which is sorted by score, are among `found`."""
    gaps = -np.diff(expected.scores, prepend=np.inf, append=-np.inf)
    clear = expected[np.minimum(gaps[:-1], gaps[1:]) > TIE * expected.scores][:COMPARED]
    differences = np.array([_nearest(clear[row : row + 1], found) for row in range(len(clear))]).reshape(-1, 3)
    # Float32 has coarse steps far from the origin.
    reach = BOX_TOLERANCE * data.length_scale + 2 * np.spacing(abs(clear.boxes[:, :3]).max(initial=0).astype("f4"))
    matched = (differences <= [reach, BOX_TOLERANCE, SCORE_TOLERANCE]).all(axis=1)
    best = abs(expected.scores.max(initial=0) - found.scores.max(initial=0))
    if (~matched).sum() > UNMATCHED_SHARE * len(clear) or (not len(clear) and best > SCORE_TOLERANCE):
        raise UserError(
            f"The exported graph disagrees with the checkpoint, so nothing was written: {(~matched).sum()} of the best "
            f"{len(clear)} boxes have no twin, and the best scores differ by {best:.2g}.\n"
            "A stage of your own may compute something else when it is traced. If you use none, please report this."
        )
    lengths, angles, scores = differences[matched].max(axis=0, initial=0).tolist()
    return Comparison(len(clear), int((~matched).sum()), max(lengths, angles), scores, *seconds)


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def generated_scan(data: DataSpec) -> np.ndarray:
    """[N, 3 + F] float32: a generated street in the model's range and unit, with random features."""
    xyz, low, high = Demo().read("export").xyz.astype(np.float64), np.array(data.view[:3]), np.array(data.view[3:])
    ground = (
        np.mean(data.usual["ground"]) if "ground" in data.usual and not data.recentre else 0.75 * low[2] + high[2] / 4
    )
    xyz = (xyz - cloud_centre(xyz)) * data.length_scale + [*(low + high)[:2] / 2, ground]
    rng = np.random.default_rng(0)
    features = [abs(rng.normal(mean, spread, len(xyz))) for mean, spread in data.feature_scaling]
    return np.column_stack([xyz, *features]).astype(np.float32)


def _nearest(box: Detections, others: Detections) -> tuple[float, float, float]:
    """How the nearest box of its class differs: in position, size or velocity; in yaw; and in score."""
    others = others[others.labels == box.labels[0]]
    if not len(others):
        return np.inf, np.inf, np.inf
    twin = others[abs(others.boxes[:, :6] - box.boxes[:, :6]).max(axis=1).argmin(keepdims=True)]
    lengths = abs(twin.boxes[:, :6] - box.boxes[:, :6]).max()
    if box.velocity is not None and twin.velocity is not None:
        lengths = max(lengths, abs(twin.velocity - box.velocity).max())
    return lengths, abs(wrap_angle(twin.boxes[:, 6] - box.boxes[:, 6]))[0], abs(twin.scores[0] - box.scores[0])
