"""Fit a cropped scene to a model, and bring the model's boxes back."""

from dataclasses import replace

import numpy as np

from pcdet_lite.processing.features import select_features
from pcdet_lite.processing.subsample import subsample
from pcdet_lite.structures import UNLABELLED, DataSpec, Detections, InputSpec, Scene

EVALUATION_SEED = 0


def to_model_input(scene: Scene, data: DataSpec, input_spec: InputSpec, rng: np.random.Generator) -> Scene:
    """Select and normalize the features, shift and scale the coordinates, and resample as `input_spec` asks."""
    scene = select_features(scene, data)
    if input_spec.num_points is not None and len(scene):
        scene = scene.take(sample_points(len(scene), input_spec.num_points, rng))
    scene = _to_model_frame(scene, data)
    if input_spec.cell_size is not None:
        scene = subsample(scene, input_spec.cell_size)[0]
    if input_spec.max_points is not None and len(scene) > input_spec.max_points:
        scene = scene.take(np.sort(sample_points(len(scene), input_spec.max_points, rng)))
    if input_spec.num_points is not None and not len(scene):
        scene = _placeholder(scene, input_spec.num_points, data.extent[:3])
    return scene


def sample_points(available: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """[count] shuffled indices below `available`. A short cloud keeps every point, and repeats them evenly."""
    return np.resize(rng.permutation(available), count)


def to_file_frame(detections: Detections, origin: np.ndarray, data: DataSpec) -> Detections:
    """Move boxes from the model's frame to their file's. `origin` is the fitted scene's."""
    boxes = detections.boxes.astype(np.float64)
    boxes[:, :6] *= data.length_scale
    boxes[:, :3] += origin
    velocity = None if detections.velocity is None else detections.velocity * data.length_scale
    return replace(detections, boxes=boxes, velocity=velocity)


def _to_model_frame(scene: Scene, data: DataSpec) -> Scene:
    ground = np.array([0.0, 0.0, data.ground_height])
    features = {
        name: ((scene.features[name] - np.float64(mean)) / spread).astype(np.float32)
        for name, (mean, spread) in zip(data.features, data.feature_scaling, strict=True)
    }
    boxes = scene.boxes
    if boxes is not None:
        geometry = boxes.geometry.copy()
        geometry[:, :3] -= ground
        geometry[:, :6] /= data.length_scale
        boxes = replace(boxes, geometry=geometry, velocity=boxes.velocity / data.length_scale)
    xyz = scene.xyz.copy()
    xyz[:, 2] -= data.ground_height
    xyz /= data.length_scale
    return replace(scene, xyz=xyz, features=features, boxes=boxes, origin=scene.origin + ground)


def _placeholder(scene: Scene, count: int, corner: tuple[float, ...]) -> Scene:
    """A model that needs points sees an empty cloud as one spot in a corner of the range."""
    return replace(
        scene,
        xyz=np.tile(np.array(corner, np.float32), (count, 1)),
        features={name: np.zeros(count, np.float32) for name in scene.features},
        point_labels=None if scene.point_labels is None else np.full(count, UNLABELLED),
    )
