"""HOTA, MOTA and IDF1 of tracks. TrackEval (Luiten et al., 2021) computes them, from our BEV IoU."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pcdet_lite import ops
from pcdet_lite.metrics.box_matches import NONE, match_boxes
from pcdet_lite.metrics.report import Report, Table
from pcdet_lite.structures import NO_TRACK, Boxes, Detections
from pcdet_lite.structures.errors import require_extra

Frames = Sequence[tuple[Boxes, Detections]]
COLUMNS = {"HOTA": "HOTA", "DetA": "DetA", "AssA": "AssA", "MOTA": "MOTA", "IDF1": "IDF1", "IDSW": "id switches"}


def score_tracks(sequences: Sequence[Frames], classes: Sequence[str], prefix: str = "val") -> Report:
    """Score tracks against labels with ids. It needs the `tracking` extra.

    Boxes are compared by BEV IoU, at 0.5 for MOTA and IDF1. A label without an id of its own in its frame is ignored,
    and so is a tracked box that only covers an ignored label.

    Args:
        sequences: For each sequence, each frame's labelled boxes and tracked objects, in time order.
        classes: The names of the classes to score, each by itself.
        prefix: The start of the scores' keys.

    Returns:
        A report with `val/HOTA`, `val/DetA`, `val/AssA`, `val/MOTA` and `val/IDF1` in percent, as means over the
        classes that have objects, and the sum `val/IDSW`. Each class has its own, as in `val/HOTA/Car`.
    """
    require_extra("tracking", "Scoring tracks", "trackeval")
    from trackeval.metrics import CLEAR, HOTA, Identity

    metrics = [HOTA(), CLEAR({"PRINT_CONFIG": False}), Identity({"PRINT_CONFIG": False})]
    judged = [[_judged(*frame, classes) for frame in frames] for frames in sequences if frames]
    by_class = {}
    for name in classes:
        if any(name in labels.names for frames in judged for labels, _ in frames):
            parts, results = [_sequence_data(frames, name) for frames in judged], dict[str, Any]()
            for metric in metrics:
                results |= metric.combine_sequences(dict(enumerate(map(metric.eval_sequence, parts))))
            by_class[name] = {key: float(np.mean(results[key])) * (1 if key == "IDSW" else 100) for key in COLUMNS}
    if not by_class:
        return Report(notes=["No labelled object that counts has an id, so the tracks are not scored."])

    scores = {f"{prefix}/{key}": float(np.mean([own[key] for own in by_class.values()])) for key in COLUMNS}
    scores[f"{prefix}/IDSW"] = sum(own["IDSW"] for own in by_class.values())
    scores |= {f"{prefix}/{key}/{name}": value for name, own in by_class.items() for key, value in own.items()}
    rows: list[list[str | int | float]] = [
        [name, *(int(value) if key == "IDSW" else value for key, value in own.items())]
        for name, own in by_class.items()
    ]
    notes = []
    if unnamed := sum(int((~labels.ignore & ~_has_id(labels)).sum()) for frames in sequences for labels, _ in frames):
        notes.append(f"Tracking ignores {unnamed:,} label(s) that have no id, or share one within their frame.")
    return Report(scores, [Table("Tracking, by BEV IoU", ("class", *COLUMNS.values()), rows)], notes)


def _has_id(labels: Boxes) -> np.ndarray:
    """[M] whether each box has an id that no other box of its class has. Some programs count within each class."""
    if labels.track_ids is None:
        return np.zeros(len(labels), bool)
    keys = np.column_stack([np.unique(labels.names, return_inverse=True)[1], labels.track_ids])
    _, groups, counts = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
    return (labels.track_ids != NO_TRACK) & (counts[groups.ravel()] == 1)


def _judged(labels: Boxes, tracked: Detections, classes: Sequence[str]) -> tuple[Boxes, Detections]:
    labels = replace(labels, ignore=labels.ignore | ~_has_id(labels))
    matches = match_boxes([labels], [tracked], classes)
    return labels[matches.counted], tracked[(matches.matched != NONE) | ~matches.excused]


def _sequence_data(frames: Frames, name: str) -> dict[str, Any]:
    """One class of one sequence, as TrackEval's metrics take it."""
    labels = [boxes[boxes.names == name] for boxes, _ in frames]
    tracked = [objects[np.array(objects.names, str) == name] for _, objects in frames]
    overlaps = [np.asarray(ops.box_iou_bev(a.geometry, b.boxes), float) for a, b in zip(labels, tracked, strict=True)]
    data: dict[str, Any] = {"num_timesteps": len(frames), "similarity_scores": overlaps}
    for side, parts in (("gt", labels), ("tracker", tracked)):
        ids = [np.zeros(0, np.int64) if part.track_ids is None else part.track_ids for part in parts]
        distinct = np.unique(np.concatenate(ids))
        data[f"{side}_ids"] = [np.searchsorted(distinct, own) for own in ids]
        data |= {f"num_{side}_ids": len(distinct), f"num_{side}_dets": sum(map(len, ids))}
    return data
