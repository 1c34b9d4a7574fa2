"""A detector's results on a split, arranged for the report. They are matched as they are for the scores."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from pcdet_lite import ops
from pcdet_lite.data.datasets.base import Dataset
from pcdet_lite.metrics.box_errors import FALSE, PLACEMENT, WRONG_CLASS, BoxErrors
from pcdet_lite.metrics.box_matches import MIN_IOU, NONE, match_boxes
from pcdet_lite.metrics.evaluator import BoxRecord
from pcdet_lite.report.issues import Issue
from pcdet_lite.report.views import Mark, label_marks
from pcdet_lite.structures import Boxes

USUAL_THRESHOLD = 0.5  # of a class that has no best one
CONFIDENT = 0.75  # of a class's threshold: a detection that scores so much may question a label
ELSEWHERE_IOU = 0.3  # in 3D
MOST_ISSUES = 2_000


class Outcomes:
    """G labels and D detections, as in `Matches`. A detection is kept if it reaches its class's best threshold."""

    def __init__(
        self, records: Mapping[str, BoxRecord], classes: Sequence[str], thresholds: Mapping[str, float]
    ) -> None:
        labelled = {frame: record for frame, record in records.items() if record.gt_boxes is not None}
        self.frames, self.classes, own = list(labelled), classes, list(labelled.values())
        self.labels = [record.gt_boxes or Boxes.of() for record in own]
        self.matches = matches = match_boxes(self.labels, [record.detections for record in own], classes)
        self.point_counts = np.concatenate([record.point_counts for record in own])
        self.distances = np.concatenate([record.distances for record in own])
        self.thresholds = np.array([thresholds.get(name, USUAL_THRESHOLD) for name in classes], matches.scores.dtype)
        self.kept = matches.scores >= self.thresholds[matches.labels]
        self.errors = BoxErrors.of(matches, in_3d=False)

        hits = matches.matched != NONE
        self.found_at = np.full(len(matches.gt_boxes), -1.0)  # [G] the score of the detection that finds each
        self.found_at[matches.matched[hits]] = matches.scores[hits]
        self.found = matches.counted & (self.found_at >= self.thresholds[matches.gt_labels])
        self.missed = matches.counted & ~self.found
        self.false = self.kept & (self.errors.kinds != NONE)

    @cached_property
    def confusion(self) -> np.ndarray:
        """[C + 1, C + 1] by labelled and predicted class. The last row is no label, and the last column nothing."""
        matches, nothing, targets = self.matches, len(self.classes), self.errors.targets
        (rows,) = (self.false & (self.errors.kinds == WRONG_CLASS)).nonzero()
        rows = rows[self.missed[targets[rows]]]
        rows = rows[np.argsort(-matches.scores[rows], kind="stable")]
        rows = rows[np.unique(targets[rows], return_index=True)[1]]
        predicted, stray = np.where(self.found, matches.gt_labels, nothing), self.false.copy()
        predicted[targets[rows]], stray[rows] = matches.labels[rows], False
        counts = np.zeros((nothing + 1, nothing + 1), np.int64)
        np.add.at(counts, (matches.gt_labels[matches.counted], predicted[matches.counted]), 1)
        np.add.at(counts[nothing], matches.labels[stray], 1)
        return counts

    def worst_frames(self, count: int) -> dict[str, str]:
        """The frames with the most missed and false boxes, each with a title."""
        missed = np.bincount(self.matches.gt_frames[self.missed], minlength=len(self.frames))
        false = np.bincount(self.matches.frames[self.false], minlength=len(self.frames))
        rows = np.argsort(-(missed + false), kind="stable")[:count]
        return {self.frames[row]: f"{self.frames[row]} ({missed[row]} missed, {false[row]} false)" for row in rows}

    def marks(self, frame: str) -> list[Mark]:
        matches, number = self.matches, self.frames.index(frame)
        marks = label_marks(self.labels[number], self.found_at[matches.gt_frames == number])
        for row in np.flatnonzero((matches.frames == number) & ((matches.matched != NONE) | ~matches.excused)):
            kind, name = "false" if matches.matched[row] == NONE else "hit", self.classes[matches.labels[row]]
            marks.append(Mark(matches.boxes[row], kind, name, float(matches.scores[row])))
        return marks

    def issues(self, dataset: Dataset) -> list[Issue]:
        """Where a confident detection disagrees with the labels, by falling score. No label is listed twice."""
        matches, errors = self.matches, BoxErrors.of(self.matches, in_3d=True)
        kinds, targets = errors.kinds, errors.targets
        unfound = np.append(self.missed, False)[targets]
        elsewhere = (kinds >= PLACEMENT) & (errors.overlaps < ELSEWHERE_IOU)
        other_class = (kinds == WRONG_CLASS) & (errors.overlaps >= ELSEWHERE_IOU) & unfound
        confident = matches.scores >= CONFIDENT * self.thresholds[matches.labels]
        (rows,) = (confident & ((kinds == FALSE) | elsewhere | other_class)).nonzero()
        issues, listed, in_file = [], set(), dict[str, Boxes]()
        for row in rows[np.argsort(-matches.scores[rows], kind="stable")[:MOST_ISSUES]]:
            frame, target, box = self.frames[matches.frames[row]], targets[row], matches.boxes[row]
            name = seen = self.classes[matches.labels[row]]
            if target != NONE:
                if target in listed:
                    continue
                listed.add(target)
                name, box = self.classes[matches.gt_labels[target]], matches.gt_boxes[target]
            elif labels := in_file.get(frame) or in_file.setdefault(frame, dataset.boxes(frame) or Boxes.of()):
                # The labels of classes that are not learned are no part of the matches.
                overlaps = np.asarray(ops.box_iou_bev(box[None], labels.geometry))[0]
                if overlaps.max() >= MIN_IOU:
                    name, box = str(labels.names[overlaps.argmax()]), labels.geometry[overlaps.argmax()]
            if name != seen:
                kind, detail = "wrong_class", f"The model takes it for {seen}."
            elif target != NONE:
                kind, detail = "misplaced", f"The model's box overlaps it by only {errors.overlaps[row]:.0%}."
            else:
                kind, detail = "missing_label", f"The model finds {seen} here, where there is no label."
            issues.append(Issue(frame, kind, detail, dataset.label_file(frame), name, box, float(matches.scores[row])))
        return issues
