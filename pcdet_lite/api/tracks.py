"""Tracking, as `predict` and `evaluate` do it."""

import itertools
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import NonNegativeFloat

from pcdet_lite.data.datasets.base import Dataset
from pcdet_lite.io.timeline import Moment
from pcdet_lite.metrics.evaluator import BoxRecord
from pcdet_lite.metrics.report import Report
from pcdet_lite.metrics.tracking import score_tracks
from pcdet_lite.models.detector import Detector, Threshold
from pcdet_lite.structures import Detections, UserError
from pcdet_lite.structures.errors import require_extra
from pcdet_lite.tracking import Tracker

ScoreThreshold = NonNegativeFloat | Literal["best"] | None  # what the key may be
WEAK_SHARE = 1 / 3  # of the score that confirms a track; boxes down to it keep one alive


class Tracking:
    """Follows a model's detections through one sequence after another. No id occurs in two sequences."""

    def __init__(self, model: Detector, score_threshold: Threshold) -> None:
        if score_threshold is None:
            score_threshold = "best" if model.best_thresholds else float(Tracker().score_threshold)
        self.thresholds = model.class_thresholds(score_threshold)
        self.weakest = np.minimum(self.thresholds, np.maximum(self.thresholds * WEAK_SHARE, model.score_threshold))
        self._tracker, self._sequence, self._ids_before, self._last_id = Tracker(self.thresholds), object(), 0, 0

    def follow(self, sequence: Hashable, detections: Detections, moment: Moment) -> Detections:
        if sequence != self._sequence:
            self._tracker, self._sequence, self._ids_before = Tracker(self.thresholds), sequence, self._last_id
        tracked = self._tracker.update(detections[detections.scores >= self.weakest[detections.labels]], *moment)
        assert tracked.track_ids is not None
        ids = tracked.track_ids + self._ids_before
        self._last_id = ids.max(initial=self._last_id)
        return replace(tracked, track_ids=ids)


def require_ids(dataset: Dataset, frames: Sequence[str], benchmark: Any) -> None:
    """Refuse before the model runs, if tracking could give neither scores nor a submission."""
    if any(boxes is not None and boxes.track_ids is not None for boxes in map(dataset.boxes, frames)):
        require_extra("tracking", "Scoring tracks", "trackeval")
    elif not hasattr(benchmark, "write_tracks"):
        raise UserError(
            "track=true scores tracks against the labels' ids, and these labels have none. nuScenes, SUSTechPOINTS, "
            "CVAT and Supervisely's episodes have them.\nTo track without scores, use predict track=true."
        )


def timelines(dataset: Dataset, frames: Sequence[str], rate: float | None) -> list[dict[str, Moment]]:
    """These frames by sequence, each sequence in time order."""
    members: dict[str | None, list[str]] = {}
    for frame in dataset.frames():
        members.setdefault(dataset.sequence(frame), []).append(frame)
    wanted, found = set(frames), []
    for own in members.values():
        if not wanted.isdisjoint(own):
            pairs = sorted(zip(own, dataset.moments(own, rate), strict=True), key=lambda pair: pair[1].time)
            found.append({frame: moment for frame, moment in pairs if frame in wanted})
    return found


def track_records(
    tracking: Tracking, sequences: Sequence[Mapping[str, Moment]], records: Mapping[str, BoxRecord]
) -> list[dict[str, BoxRecord]]:
    """Each sequence's records, with tracks in place of the detections."""
    tracked = [
        {
            frame: replace(records[frame], detections=tracking.follow(number, records[frame].detections, moment))
            for frame, moment in moments.items()
            if frame in records
        }
        for number, moments in enumerate(sequences)
    ]
    return list(filter(None, tracked))


def report_tracks(sequences: Sequence[Mapping[str, BoxRecord]], split: str, benchmark: Any, submission: Path) -> Report:
    records = list(itertools.chain.from_iterable(sequence.values() for sequence in sequences))
    if hasattr(benchmark, "write_tracks"):
        benchmark.write_tracks([each.reference for each in records], [each.detections for each in records], submission)
    labelled = [
        [(each.gt_boxes, each.detections) for each in sequence.values() if each.gt_boxes is not None]
        for sequence in sequences
    ]
    return score_tracks(labelled, records[0].detections.classes, split) if any(labelled) else Report()
