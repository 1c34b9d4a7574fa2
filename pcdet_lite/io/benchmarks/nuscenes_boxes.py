"""nuScenes' boxes in the map's frame: their vocabulary, the way to and from the lidar, and the submission file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from pcdet_lite.io.files.atomic import atomic_write
from pcdet_lite.structures import Boxes, Detections, poses

# Each class of the benchmark, and the categories of the tables that it stands for.
CATEGORIES = {
    "car": ["vehicle.car"],
    "truck": ["vehicle.truck"],
    "construction_vehicle": ["vehicle.construction"],
    "bus": ["vehicle.bus.bendy", "vehicle.bus.rigid"],
    "trailer": ["vehicle.trailer"],
    "barrier": ["movable_object.barrier"],
    "motorcycle": ["vehicle.motorcycle"],
    "bicycle": ["vehicle.bicycle"],
    "pedestrian": [f"human.pedestrian.{kind}" for kind in ("adult", "child", "construction_worker", "police_officer")],
    "traffic_cone": ["movable_object.trafficcone"],
}
CLASSES = tuple(CATEGORIES)
TRACKED_CLASSES = ("bicycle", "bus", "car", "motorcycle", "pedestrian", "trailer", "truck")
BICYCLE_RACK = "static_object.bicycle_rack"
NAMES = (*CLASSES, BICYCLE_RACK)  # a dataset's other categories are numbered after these

# A detector gives no attribute, so a box gets the usual one of its class: when still, and when moving.
USUAL_ATTRIBUTES = {
    **dict.fromkeys(("car", "truck", "construction_vehicle", "trailer"), ("vehicle.parked", "vehicle.moving")),
    **dict.fromkeys(("motorcycle", "bicycle"), ("cycle.without_rider", "cycle.with_rider")),
    **dict.fromkeys(("barrier", "traffic_cone"), ("", "")),
    "bus": ("vehicle.stopped", "vehicle.moving"),
    "pedestrian": ("pedestrian.standing", "pedestrian.moving"),
}
ATTRIBUTES = tuple(sorted({name for pair in USUAL_ATTRIBUTES.values() for name in pair}))  # 0 is none
MOVING_SPEED = 0.2  # m/s
MAX_RESULTS = 500  # for each sample

GLOBAL_BOX = np.dtype(
    [
        ("pose", "f8", 7),
        ("size", "f8", 3),  # l w h
        ("velocity", "f8", 3),  # NaN where unknown
        ("score", "f8"),
        ("points", "i4"),  # of lidar and radar, in an annotation
        ("label", "i2"),  # into NAMES, or beyond
        ("attribute", "i2"),  # into ATTRIBUTES, or beyond
        ("track", "i4"),  # the instance's row in its table, or a tracker's id
    ]
)


@dataclass(frozen=True)
class NuScenesSample:
    """What it takes to score a sample and to write its results."""

    token: str
    lidar: np.ndarray  # [7] its pose in the map
    ego: np.ndarray  # [3] the vehicle's place in the map
    annotations: np.ndarray | None  # [M] GLOBAL_BOX

    def lidar_boxes(self, names: np.ndarray) -> Boxes | None:
        """The annotations that a sensor saw, in the lidar's frame. `names` are those that the labels index."""
        if self.annotations is None:
            return None
        seen, to_lidar = self.annotations[self.annotations["points"] > 0], poses.invert(self.lidar)
        local = poses.compose(to_lidar, seen["pose"])
        geometry = np.column_stack([local[:, :3], seen["size"], poses.heading(local)])
        velocity = poses.rotate(to_lidar, seen["velocity"])[:, :2]
        return Boxes.of(geometry, names[seen["label"]], velocity=velocity, track_ids=seen["track"])

    def to_results(self, detections: Detections) -> np.ndarray:
        """[M] GLOBAL_BOX: the best detections of the benchmark's classes. With no velocity, they stand still."""
        names = [name.lower() for name in detections.classes]
        labels = np.array([CLASSES.index(name) if name in CLASSES else -1 for name in names], int)
        detections = detections[(labels[detections.labels] >= 0) & np.isfinite(detections.boxes).all(axis=1)]
        detections = detections[np.argsort(-detections.scores, kind="stable")[:MAX_RESULTS]]

        results = np.zeros(len(detections), GLOBAL_BOX)
        results["pose"] = poses.compose(self.lidar, poses.upright_pose(detections.boxes[:, :3], detections.boxes[:, 6]))
        results["size"], results["score"], results["label"] = (
            detections.boxes[:, 3:6],
            detections.scores,
            labels[detections.labels],
        )
        if detections.velocity is not None:
            results["velocity"] = poses.rotate(self.lidar, np.pad(np.nan_to_num(detections.velocity), ((0, 0), (0, 1))))
        if detections.track_ids is not None:
            results["track"] = detections.track_ids
        moving = np.linalg.norm(results["velocity"][:, :2], axis=1) > MOVING_SPEED
        usual = np.searchsorted(ATTRIBUTES, [USUAL_ATTRIBUTES[name] for name in CLASSES])
        results["attribute"] = usual[results["label"], moving.astype(int)]
        return results


def write_results(
    path: Path, samples: Sequence[NuScenesSample], detections: Sequence[Detections], tracked: bool = False
) -> None:
    """Write the JSON that the devkit and the benchmark's server take, for detection or for tracking."""
    meta = {f"use_{source}": source == "lidar" for source in ("camera", "lidar", "radar", "map", "external")}
    # Encoded a sample at a time: the three million boxes of a split would take gigabytes as dicts.
    results = {
        sample.token: msgspec.Raw(msgspec.json.encode(_entries(sample.token, sample.to_results(part), tracked)))
        for sample, part in zip(samples, detections, strict=True)
    }
    with atomic_write(path) as temporary:
        temporary.write_bytes(msgspec.json.encode({"meta": meta, "results": results}))


def _entries(token: str, results: np.ndarray, tracked: bool) -> list[dict[str, object]]:
    if tracked:
        results = results[np.isin(np.array(CLASSES)[results["label"]], TRACKED_CLASSES)]
    task = "tracking" if tracked else "detection"
    columns = {
        "sample_token": [token] * len(results),
        "translation": results["pose"][:, :3].tolist(),
        "size": results["size"][:, [1, 0, 2]].tolist(),
        "rotation": results["pose"][:, 3:].tolist(),
        "velocity": results["velocity"][:, :2].tolist(),
        f"{task}_name": [CLASSES[label] for label in results["label"]],
        f"{task}_score": results["score"].tolist(),
    }
    if tracked:
        columns["tracking_id"] = results["track"].astype(str).tolist()
    else:
        columns["attribute_name"] = [ATTRIBUTES[attribute] for attribute in results["attribute"]]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
