"""Test-time augmentation of a detector: mirror a cloud, and merge what the views find."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pcdet_lite import ops
from pcdet_lite.structures import DataSpec, Detections
from pcdet_lite.structures.geometry import wrap_angle

SAME_OBJECT_IOU = 0.2
BLOCK = 256  # merged boxes at a time


def mirrored_spec(data: DataSpec, signs: np.ndarray) -> DataSpec:
    """The spec whose view covers the mirror image of this one's."""
    ends = np.reshape(data.view, (2, 3)) * signs
    return replace(data, point_range=tuple(np.sort(ends, axis=0).ravel().tolist()), chip_range=None)


def mirrored_back(detections: Detections, signs: np.ndarray, origin: np.ndarray) -> Detections:
    """From a view that was mirrored about the `[3]` origin by these `[3]` signs."""
    boxes = detections.boxes.copy()
    boxes[:, :3] = origin + (boxes[:, :3] - origin) * signs
    boxes[:, 6] = np.arctan2(np.sin(boxes[:, 6]) * signs[1], np.cos(boxes[:, 6]) * signs[0])
    velocity = None if detections.velocity is None else detections.velocity * signs[:2]
    return replace(detections, boxes=boxes, velocity=velocity)


def merge_views(views: Sequence[Detections]) -> Detections:
    """One box for each object: the weighted mean of each view's best. Its score is the mean over all the views."""
    found = Detections.concatenate(views)
    view_of = np.repeat(np.arange(len(views)), [len(view) for view in views])
    merged = [found[:0]]
    for label in np.unique(found.labels):
        (rows,) = (found.labels == label).nonzero()
        leaders = rows[ops.nms_bev(found.boxes[rows], found.scores[rows], SAME_OBJECT_IOU).numpy()]
        for start in range(0, len(leaders), BLOCK):
            merged.append(_fused(found[leaders[start : start + BLOCK]], found[rows], view_of[rows], len(views)))
    found = Detections.concatenate(merged)
    return found[np.argsort(-found.scores, kind="stable")]


def _fused(leaders: Detections, others: Detections, view_of: np.ndarray, views: int) -> Detections:
    near = (ops.box_iou_bev(leaders.boxes, others.boxes).numpy() > SAME_OBJECT_IOU) * others.scores
    by_view = np.stack([near * (view_of == view) for view in range(views)], axis=1)  # [K, views, M]
    twins, scores = by_view.argmax(axis=2), by_view.max(axis=2)
    weights = (scores**2 / (scores**2).sum(axis=1, keepdims=True).clip(min=1e-30))[..., None]
    gaps = others.boxes[twins] - leaders.boxes[:, None]
    gaps[..., 6] = (gaps[..., 6] + np.pi / 2) % np.pi - np.pi / 2  # a box turned by π is the same box
    boxes = leaders.boxes + (weights * gaps).sum(axis=1)
    boxes[:, 6] = wrap_angle(boxes[:, 6])
    velocity = None if others.velocity is None else (weights * others.velocity[twins]).sum(axis=1)
    return replace(leaders, boxes=boxes, scores=scores.mean(axis=1).astype(np.float32), velocity=velocity)
