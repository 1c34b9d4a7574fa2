"""The average precision and the errors of one class in the nuScenes detection benchmark (Caesar et al., 2020)."""

from collections.abc import Sequence

import numpy as np

from pcdet_lite.io.benchmarks.nuscenes_boxes import BICYCLE_RACK, CLASSES, NAMES
from pcdet_lite.metrics.matching import close_pairs, match_in_order
from pcdet_lite.structures import poses

RANGES = {"pedestrian": 40, "motorcycle": 40, "bicycle": 40, "traffic_cone": 30, "barrier": 30}  # metres
VEHICLE_RANGE = 50
DISTANCES = (0.5, 1.0, 2.0, 4.0)  # between the centres of a match
ERROR_DISTANCE = 2.0
RECALLS = np.linspace(0, 1, 101)
FIRST_RECALL = 11  # recalls of 10% and less are left out
MIN_PRECISION = 0.1

# Translation (m), scale (1 − IoU), orientation (rad), velocity (m/s) and attribute (1 − accuracy).
ERRORS = ("ATE", "ASE", "AOE", "AVE", "AAE")
UNDEFINED = {"traffic_cone": ("AOE", "AVE", "AAE"), "barrier": ("AVE", "AAE")}


def in_scope(boxes: np.ndarray, ego: np.ndarray, annotations: np.ndarray) -> np.ndarray:
    """[M] whether each box is of a scored class, within that class's range, and not a cycle in a rack."""
    ranges = np.array([*(RANGES.get(name, VEHICLE_RANGE) for name in CLASSES), 0])
    centres = boxes["pose"][:, :3]
    kept = np.linalg.norm(centres[:, :2] - ego[:2], axis=1) < ranges.take(boxes["label"], mode="clip")
    for rack in annotations[annotations["label"] == NAMES.index(BICYCLE_RACK)]:
        local = poses.rotate(poses.invert(rack["pose"]), centres - rack["pose"][:3])
        cycles = np.isin(boxes["label"], [CLASSES.index("bicycle"), CLASSES.index("motorcycle")])
        kept &= ~(cycles & (abs(local) <= rack["size"] / 2).all(axis=1))
    return kept


def score_class(
    name: str, gt_boxes: Sequence[np.ndarray], detections: Sequence[np.ndarray]
) -> tuple[float, dict[str, float]]:
    """AP from 0 to 1, averaged over DISTANCES, and the errors, from each sample's GLOBAL_BOX arrays of this class."""
    objects, results = np.concatenate(gt_boxes), np.concatenate(detections)
    order = np.argsort(results["score"], kind="stable")[::-1]  # of equal scores, the devkit takes the last first
    scores = results["score"][order]
    pairs = close_pairs(gt_boxes, detections, _distances, lambda distance: distance < max(DISTANCES))
    pairs = pairs._replace(detection=np.argsort(order)[pairs.detection])
    pairs = pairs.take(np.lexsort((pairs.value, pairs.detection)))
    matches = match_in_order(pairs, pairs.value[:, None] < DISTANCES)

    total, errors = 0.0, dict.fromkeys(ERRORS, 1.0)
    for distance, hits in zip(DISTANCES, map(pairs.take, matches.T), strict=True):
        if not len(hits.detection):
            continue
        true = np.bincount(hits.detection, minlength=len(scores)).cumsum()
        precision = np.interp(RECALLS, true / len(objects), true / np.arange(1, len(true) + 1), right=0)
        total += (precision[FIRST_RECALL:] - MIN_PRECISION).clip(min=0).mean() / (1 - MIN_PRECISION)
        confidence = np.trim_zeros(np.interp(RECALLS, true / len(objects), scores, right=0), "b")[FIRST_RECALL:]
        if distance == ERROR_DISTANCE and len(confidence):
            for key, values in _errors(name, objects[hits.gt], results[order[hits.detection]]).items():
                errors[key] = float(
                    np.interp(confidence, scores[hits.detection][::-1], _running_mean(values)[::-1]).mean()
                )
    return float(total) / len(DISTANCES), {key: errors[key] for key in ERRORS if key not in UNDEFINED.get(name, ())}


def _distances(gt_boxes: np.ndarray, detections: np.ndarray) -> np.ndarray:
    return np.linalg.norm(gt_boxes["pose"][:, None, :2] - detections["pose"][:, :2], axis=2)


def _errors(name: str, gt_boxes: np.ndarray, detections: np.ndarray) -> dict[str, np.ndarray]:
    """Of each match; NaN where the annotation does not say."""
    shared = np.minimum(gt_boxes["size"], detections["size"]).prod(axis=1)
    period = np.pi if name == "barrier" else 2 * np.pi
    turn = poses.heading(gt_boxes["pose"]) - poses.heading(detections["pose"])
    return {
        "ATE": np.linalg.norm((gt_boxes["pose"] - detections["pose"])[:, :2], axis=1),
        "ASE": 1 - shared / (gt_boxes["size"].prod(axis=1) + detections["size"].prod(axis=1) - shared),
        "AOE": abs((turn + period / 2) % period - period / 2),
        "AVE": np.linalg.norm((gt_boxes["velocity"] - detections["velocity"])[:, :2], axis=1),
        "AAE": np.where(gt_boxes["attribute"] == 0, np.nan, gt_boxes["attribute"] != detections["attribute"]),
    }


def _running_mean(values: np.ndarray) -> np.ndarray:
    known = ~np.isnan(values)
    return np.nancumsum(values) / known.cumsum().clip(min=1) if known.any() else np.ones(len(values))
