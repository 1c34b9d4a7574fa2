"""The folder that Autoware's `lidar_centerpoint` loads: two graphs, and two files of parameters."""

import copy
import logging
import re
from dataclasses import replace

import numpy as np
import onnx
import torch
import yaml

from pcdet_lite import ops
from pcdet_lite.deploy.autoware_graphs import (
    CHANNELS,
    HEAD_OUTPUTS,
    PILLAR_POINTS,
    BackboneNeckHead,
    PillarEncoder,
    Pillars,
)
from pcdet_lite.deploy.capture import capture
from pcdet_lite.deploy.graph import explained
from pcdet_lite.deploy.verify import COMPARED, Comparison, compare, session_of, timed
from pcdet_lite.models import Detector
from pcdet_lite.nn import NMS
from pcdet_lite.processing.features import neutral_values
from pcdet_lite.processing.pack import padded_extent
from pcdet_lite.structures import Detections
from pcdet_lite.structures.geometry import in_range

log = logging.getLogger(__name__)

ENCODER, HEAD = "pts_voxel_encoder.onnx", "pts_backbone_neck_head.onnx"
MANIFEST, REMAPPER = "ml_package.param.yaml", "detection_class_remapper.param.yaml"
FILES = (ENCODER, HEAD, MANIFEST, REMAPPER)
CLASSES = ("CAR", "TRUCK", "BUS", "TRAILER", "BICYCLE", "MOTORBIKE", "PEDESTRIAN")
SYNONYMS = {"CYCLIST": "BICYCLE", "MOTORCYCLE": "MOTORBIKE", "PERSON": "PEDESTRIAN"}
MAX_PILLARS = 40_000
REMAPPED_CLASSES = 8  # with unknown


def autoware_files(
    model: Detector, points: np.ndarray, thresholds: np.ndarray, z_offset: float, max_intensity: float | None
) -> tuple[dict[str, bytes], Comparison]:
    """Export a pillar model, and compare the graphs with it.

    Args:
        model: A CenterPoint on the CPU.
        points: `[N, 3 + F]` a scan, as `model.predict` takes it.
        thresholds: `[classes]` the lowest score of each class.
        z_offset: Added to a z of the training data, it gives the node's.
        max_intensity: The training data's value for the node's 255. None takes it from the model's statistics.

    Returns:
        The content of each of `FILES`, and the comparison.
    """
    level = model.data.usual.get("feature intensity", (255, 255))[1]
    pillars = Pillars.of(model, z_offset, max_intensity or (1 if level <= 1 else 255 if level <= 255 else 65535))
    low, high, size = _grid(pillars)
    width, height, _ = ((high - low) / size).round().astype(int).tolist()
    slots, bev = torch.zeros(2, PILLAR_POINTS, len(pillars.columns) + 6), torch.zeros(1, CHANNELS, height, width)
    with explained(model):
        dynamic = [{0: torch.export.Dim.DYNAMIC}]
        encoder = capture(PillarEncoder(pillars), [slots], ["input_features"], ["pillar_features"], dynamic)
        head = capture(BackboneNeckHead(pillars), [bev], ["spatial_features"], HEAD_OUTPUTS)
    stride = width // head.graph.output[0].type.tensor_type.shape.dim[3].dim_value
    comparison = _verify(pillars, encoder, head, points)
    _give_notices(pillars)

    zeros = REMAPPED_CLASSES**2
    remapper = {
        "allow_remapping_by_area_matrix": [0] * zeros,
        "min_area_matrix": [0.0] * zeros,
        "max_area_matrix": [0.0] * zeros,
    }
    files = {ENCODER: encoder.SerializeToString(), HEAD: head.SerializeToString()}
    return files | {MANIFEST: _ros(_manifest(pillars, stride, thresholds)), REMAPPER: _ros(remapper)}, comparison


def _grid(pillars: Pillars) -> np.ndarray:
    """[3, 3] the low corner, the high corner and a pillar's size, in the node's frame and unit."""
    model = pillars.model
    low, high = np.reshape(padded_extent(model.untiled.extent, model.input_spec.grid_multiple), (2, 3))
    grid = np.array([low, high, model.grid.size]) * model.data.length_scale
    grid[:2, 2] += pillars.ground
    low, high, size = grid = grid.round(6)
    cells = ((high - low) / size).round()
    # The node divides in float32 and truncates, which can lose the last row.
    while (short := (high.astype("f4") - low.astype("f4")) / size.astype("f4") < cells).any():
        high[short] = (high + np.maximum(1e-7 * (high - low), 1e-6)).round(6)[short]
    return grid


def _class_names(classes: tuple[str, ...]) -> list[str]:
    names: list[str] = []
    spelled = [re.sub(r"\W+", "_", name.upper(), flags=re.ASCII) for name in classes]
    for label, name in enumerate(spelled):
        name = SYNONYMS[name] if SYNONYMS.get(name, name) not in spelled else name
        names.append(f"{name}_{label}" if name in names or not name[0].isalpha() else name)
    return [name if name[0].isalpha() else f"CLASS_{name}" for name in names]


def _manifest(pillars: Pillars, stride: int, thresholds: np.ndarray) -> dict[str, object]:
    (low, high, size), names = _grid(pillars), _class_names(pillars.model.data.classes)
    farthest = float(np.ceil(np.hypot(*np.maximum(abs(low), abs(high))[:2])))
    return {
        "version": "v4.1",
        "encoder_onnx_path": ENCODER,
        "encoder_engine_path": ENCODER.replace(".onnx", ".engine"),
        "head_onnx_path": HEAD,
        "head_engine_path": HEAD.replace(".onnx", ".engine"),
        "class_remapper_param_path": REMAPPER,
        "trt_precision": "fp16",
        "model_params": {
            "class_names": names,
            "point_feature_size": len(pillars.columns),
            "encoder_in_feature_size": len(pillars.columns) + 6,
            "max_voxel_size": MAX_PILLARS,
            "point_cloud_range": [*low.tolist(), *high.tolist()],
            "voxel_size": size.tolist(),
            "downsample_factor": stride,
            "has_variance": False,
            "has_twist": pillars.head.velocity,
            "yaw_norm_thresholds": [0.0] * len(names),  # `predict` drops no box for an unsure heading
            "detection_score_thresholds": {
                "distance_bin_upper_limits": [farthest],
                "min_confidence_scores": {
                    name: [round(score, 4)] for name, score in zip(names, thresholds.tolist(), strict=True)
                },
            },
        },
    }


def _ros(parameters: dict) -> bytes:
    return yaml.safe_dump({"/**": {"ros__parameters": parameters}}, sort_keys=False, default_flow_style=None).encode()


def _give_notices(pillars: Pillars) -> None:
    data, names = pillars.model.data, _class_names(pillars.model.data.classes)
    if unknown := [name for name in names if name not in CLASSES]:
        log.warning(f"Autoware reports {', '.join(unknown)} as unknown. It knows {', '.join(CLASSES)}.")
    if "intensity" in data.features:
        log.info(f"The node's intensity of 255 counts as {pillars.max_intensity:g} (max_intensity).")
    if missing := [name for name in data.features if name not in pillars.columns]:
        log.warning(f"The node has no {' and no '.join(missing)}, so the model gets the training data's mean.")
    if pillars.model.refiner is not None:
        log.warning("The node has no second stage, so its boxes are less exact than `predict`'s, and score higher.")
    if pillars.encoder.max_points != PILLAR_POINTS:
        log.warning(f"The node keeps {PILLAR_POINTS} random points of a fuller pillar, which training did not.")
    ground = float(np.mean(data.usual.get("ground", 0))) + pillars.z_offset
    if abs(ground) > 0.5 * data.length_scale:
        log.warning(
            f"The model expects the ground at z = {ground:.1f}. If the node's cloud is in base_link, where it lies "
            f"at 0, export with z_offset={pillars.z_offset - ground:.1f}."
        )


def _verify(pillars: Pillars, encoder: onnx.ModelProto, head: onnx.ModelProto, points: np.ndarray) -> Comparison:
    """Do the node's steps around the graphs. The checkpoint's boxes before suppression must be among the cells'."""
    model, data, (low, high, size) = copy.deepcopy(pillars.model), pillars.model.untiled, _grid(pillars)
    model.head.suppression, model.head.per_group = NMS("rotated", 2.0, COMPARED), None  # type: ignore[attr-defined]
    model.refine = False
    points = points[in_range(points[:, :3], data.view) & np.isfinite(points).all(axis=1) & points[:, :3].any(axis=1)]
    for column, (name, neutral) in enumerate(neutral_values(data).items(), 3):
        points[:, column] = points[:, column] if name in pillars.columns else neutral
    # In the model's frame, so that a point on a pillar's face falls on the same side for both.
    local = (points[:, :3] - np.array([0, 0, data.ground_height], np.float32)) / np.float32(data.length_scale)
    bounds = model.grid.bounds(padded_extent(data.extent, model.input_spec.grid_multiple))
    cap = min(PILLAR_POINTS, pillars.encoder.max_points or PILLAR_POINTS)
    voxels = ops.voxelize(local, model.grid.size, bounds, max_points=cap)
    owners, (rows, columns) = voxels.point_voxel.numpy(), voxels.coords[:, 2:].T.numpy()
    points, owners = points[owners >= 0], owners[owners >= 0]

    given = dict(zip(data.features, points[:, 3:].T, strict=True))
    given["intensity"] = given.get("intensity", 0) * 255 / pillars.max_intensity
    xyz = points[:, :3] + [0, 0, pillars.z_offset]
    means = np.column_stack([np.bincount(owners, axis, len(rows)) for axis in xyz.T]) / voxels.counts.numpy()[:, None]
    centres = low + (np.column_stack([columns, rows, 0 * rows]) + 0.5) * size
    features = [given.get(name, np.zeros(len(xyz))) for name in pillars.columns[3:]]
    order = np.argsort(owners, kind="stable")
    slots = np.zeros((len(rows) + 1, PILLAR_POINTS, len(pillars.columns) + 6), np.float32)
    places = owners[order], np.arange(len(order)) - np.searchsorted(owners[order], owners[order])
    slots[places] = np.column_stack([xyz, *features, xyz - means[owners], xyz - centres[owners]])[order]
    sessions = session_of(encoder), session_of(head)

    def run() -> list[np.ndarray]:
        bev = np.zeros((1, CHANNELS, *voxels.grid[1:]), np.float32)
        bev[0, :, rows, columns] = sessions[0].run(None, {"input_features": slots})[0][:-1, 0]
        return [output[0] for output in sessions[1].run(None, {"spatial_features": bev})]

    expected, found = model.predict(points, 0.0, tile=False), _cell_boxes(run(), low, high, data.classes)
    found = replace(found, boxes=found.boxes - [0, 0, pillars.z_offset, 0, 0, 0, 0])
    return compare(expected, found, data, timed(lambda: pillars.model.predict(points, tile=False)), timed(run))


def _cell_boxes(outputs: list[np.ndarray], low: np.ndarray, high: np.ndarray, classes: tuple[str, ...]) -> Detections:
    """The box of every cell and class, as the node decodes it."""
    height, width = outputs[0].shape[1:]
    heat, offset, z, size, rot, velocity = (output.reshape(len(output), -1) for output in outputs)
    cell = np.arange(height * width)
    xy = low[:2] + (np.array([cell % width, cell // width]) + offset).T * (high - low)[:2] / [width, height]
    boxes = np.column_stack([xy, z.T, np.exp(size[[1, 0, 2]].clip(-50, 50)).T, -np.arctan2(*rot) - np.pi / 2])
    scores, labels = torch.from_numpy(heat).sigmoid().numpy().ravel(), np.arange(len(heat)).repeat(len(cell))
    return Detections(np.tile(boxes, (len(heat), 1)), scores, labels, classes, np.tile(velocity.T, (len(heat), 1)))
