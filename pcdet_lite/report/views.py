"""The frames in the report's 3D viewer: thinned points and boxes, around a nearby origin."""

import base64
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pcdet_lite.io.points.cloud import MAP_COORDINATE
from pcdet_lite.processing.crop import box_of_points
from pcdet_lite.processing.recentre import real_returns
from pcdet_lite.report.charts import as_text, color
from pcdet_lite.structures import Boxes, Detections, Scene

View = dict[str, Any]  # as viewer.js takes it

FRAME_POINTS = 25_000  # outside the boxes; as many again may lie inside them
CLOSE_POINTS = 2_000  # likewise, in the view of one box
MOST_BOXES = 1_000  # of labels, and of detections


class Mark(NamedTuple):
    """A box to draw."""

    box: np.ndarray  # [7]
    kind: str  # label, ignored, hit, false, or for a box with nothing to compare it to, its colour
    name: str
    score: float | None = None  # for a label, that of the detection that finds it, or -1; None if there is no model


def label_marks(boxes: Boxes | None, found_at: np.ndarray | None = None) -> list[Mark]:
    if boxes is None:
        return []
    scores = [None] * len(boxes) if found_at is None else found_at.tolist()
    rows = zip(boxes.geometry, boxes.ignore, boxes.names.tolist(), scores, strict=True)
    return [Mark(box, "ignored" if ignored else "label", name, score) for box, ignored, name, score in rows]


def detection_marks(detections: Detections) -> list[Mark]:
    """Coloured by track if there are tracks, and otherwise by class."""
    ids, names = detections.track_ids, detections.names
    keys = detections.labels if ids is None else ids
    names = names if ids is None else [f"{name} {number}" for name, number in zip(names, ids, strict=True)]
    return list(map(Mark, detections.boxes, map(color, keys), names, detections.scores.tolist()))


def box_view(
    title: str, scene: Scene, marks: Sequence[Mark], points: int = FRAME_POINTS, focus: np.ndarray | None = None
) -> View:
    """A whole frame or, with the `[7]` box `focus`, only what lies around that."""
    xyz = scene.xyz[real_returns(replace(scene, features={}))] + scene.origin
    if focus is not None:
        reach = 1.5 * np.linalg.norm(focus[3:6])
        xyz = xyz[(abs(xyz - focus[:3]) < reach).all(axis=1)]
        marks = [mark for mark in marks if (abs(mark.box[:3] - focus[:3]) < reach).all()]
    marks = [mark for mark in marks if np.isfinite(mark.box).all()]
    groups = [[mark for mark in marks if (mark.kind in ("label", "ignored")) == side] for side in (True, False)]
    shown = [*groups[0][:MOST_BOXES], *sorted(groups[1], key=lambda mark: -(mark.score or 0))[:MOST_BOXES]]
    boxes = np.array([mark.box for mark in shown]).reshape(-1, 7)

    owners = box_of_points(xyz, boxes)
    rows = np.r_[thinned(np.flatnonzero(owners < 0), points), _kept_in_boxes(owners, points)]
    view = _view(
        title + (f" ({len(shown):,} of {len(marks):,} boxes)" if len(shown) < len(marks) else ""), xyz[rows], boxes
    )
    boxes[:, :3] -= view["origin"]
    view["boxes"] = [
        {"box": box, "kind": mark.kind, "name": as_text(mark.name), "score": mark.score}
        for box, mark in zip(boxes.round(4).tolist(), shown, strict=True)
    ]
    return view | {"close": focus is not None}


def point_view(
    title: str, scene: Scene, classes: Sequence[str], predicted: np.ndarray | None, points: int = 2 * FRAME_POINTS
) -> View:
    """A frame with its points' true classes, if it has them, and the `[N]` predicted ones."""
    rows = thinned(np.flatnonzero(real_returns(replace(scene, features={}))), points)
    labels = {"truth": scene.point_labels, "prediction": predicted}
    return _view(title, scene.xyz[rows] + scene.origin, np.zeros((0, 7))) | {
        "classes": [{"name": as_text(name), "color": color(label)} for label, name in enumerate(classes)],
        "labels": {name: _encoded(own[rows], "<i2") for name, own in labels.items() if own is not None},
    }


def thinned(rows: np.ndarray, count: int) -> np.ndarray:
    """At random, since even steps would pick the same few rings of a lidar."""
    return rows if len(rows) <= count else np.random.default_rng(0).choice(rows, count, replace=False)


def _kept_in_boxes(owners: np.ndarray, count: int) -> np.ndarray:
    """The rows of all the points in boxes. If they are over `count`, the fullest boxes give up theirs."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(owners >= 0))
    rows = rows[np.argsort(owners[rows], kind="stable")]
    place_in_box = np.arange(len(rows)) - np.searchsorted(owners[rows], owners[rows])
    return rows[np.argsort(place_in_box, kind="stable")[:count]]


def _view(title: str, xyz: np.ndarray, boxes: np.ndarray) -> View:
    """WebGL draws in float32, so map coordinates are given from a round origin near them."""
    radii = np.linalg.norm(boxes[:, 3:6], axis=1, keepdims=True) / 2
    extremes = np.concatenate(
        [np.percentile(xyz, [0.5, 99.5], axis=0) if len(xyz) else xyz, boxes[:, :3] - radii, boxes[:, :3] + radii]
    )
    low, high = (extremes.min(axis=0), extremes.max(axis=0)) if len(extremes) else np.zeros((2, 3))
    origin = ((low + high) / 2).round() if abs(low + high).max() / 2 >= MAP_COORDINATE else np.zeros(3)
    margin = 0.01 * (high - low).max() or 1.0
    return {
        "title": title if len(xyz) else f"{title}: no points",
        "origin": origin.tolist(),
        "bounds": np.column_stack([low - origin - margin, high - origin + margin]).tolist(),
        "xyz": [_encoded(column, "<f4") for column in (xyz - origin).T],
        "boxes": [],
    }


def _encoded(values: np.ndarray, dtype: str) -> str:
    return base64.b64encode(values.astype(dtype).tobytes()).decode()
