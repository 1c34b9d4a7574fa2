"""Which detection found which labelled object. The scores and the error analysis both start here."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pcdet_lite.metrics.matching import Pairs, match_in_order, overlapping_pairs
from pcdet_lite.structures import Boxes, Detections

MIN_IOU = 0.5
IGNORED_COVER = 0.5  # the share of a detection's footprint that an ignored box must cover to excuse it
NONE = -1


@dataclass(frozen=True)
class Matches:
    """The G labelled boxes and the D detections of all frames, end to end, and every overlap between them."""

    classes: tuple[str, ...]
    gt_boxes: np.ndarray  # [G, 7]
    gt_labels: np.ndarray  # [G] indices into `classes`, or NONE
    gt_ignored: np.ndarray  # [G]
    gt_frames: np.ndarray  # [G]
    boxes: np.ndarray  # [D, 7]
    labels: np.ndarray  # [D] indices into `classes`, or NONE
    scores: np.ndarray  # [D]
    frames: np.ndarray  # [D]
    pairs: Pairs  # with their BEV IoU

    @cached_property
    def counted(self) -> np.ndarray:
        """[G] the objects that there are to find."""
        return ~self.gt_ignored & (self.gt_labels != NONE)

    @cached_property
    def excused(self) -> np.ndarray:
        """[D] the detections on an ignored box of any class. Unless they find an object, they count nothing."""
        gt, detection, _ = self.pairs
        covered = self._shared_area >= IGNORED_COVER * self.boxes[detection, 3:5].prod(axis=1)
        return np.bincount(detection[self.gt_ignored[gt] & covered], minlength=len(self.boxes)) > 0

    @cached_property
    def matched(self) -> np.ndarray:
        """[D] the object that each detection finds at BEV IoU 0.5, or NONE."""
        return self.assign(self.pairs.value, MIN_IOU)

    @cached_property
    def matched_3d(self) -> np.ndarray:
        """[D] likewise at 3D IoU 0.5."""
        return self.assign(self.iou_3d, MIN_IOU)

    @cached_property
    def iou_3d(self) -> np.ndarray:
        """[P] of each of `pairs`."""
        a, b = self.gt_boxes[self.pairs.gt], self.boxes[self.pairs.detection]
        shared = self._shared_area * shared_height(a, b)
        return shared / (a[:, 3:6].prod(axis=1) + b[:, 3:6].prod(axis=1) - shared).clip(min=1e-30)

    def assign(self, iou: np.ndarray, min_iou: float) -> np.ndarray:
        """[D] by falling score, each detection takes the free object of its class that it overlaps most."""
        gt, detection, _ = self.pairs
        pairs = Pairs(gt, detection, iou)
        pairs = pairs.take(self.counted[gt] & (self.gt_labels[gt] == self.labels[detection]) & (iou >= min_iou))
        pairs = pairs.take(np.lexsort((pairs.gt, -pairs.value, pairs.detection, -self.scores[pairs.detection])))
        pairs = pairs.take(match_in_order(pairs, np.ones((len(pairs.gt), 1), bool))[:, 0])
        matched = np.full(len(self.boxes), NONE)
        matched[pairs.detection] = pairs.gt
        return matched

    @cached_property
    def _shared_area(self) -> np.ndarray:
        gt, detection, iou = self.pairs
        return (self.gt_boxes[gt, 3:5].prod(axis=1) + self.boxes[detection, 3:5].prod(axis=1)) * iou / (1 + iou)


def match_boxes(gt_boxes: Sequence[Boxes], detections: Sequence[Detections], classes: Sequence[str]) -> Matches:
    """Compare each frame's labelled boxes with its detections. Classes are told apart by name."""
    label_of = {name: label for label, name in enumerate(classes)}

    def labels(names: Sequence[str]) -> np.ndarray:
        return np.array([label_of.get(name, NONE) for name in names], np.int64)

    objects, parts = Boxes.concatenate(gt_boxes), [*detections, Detections.empty(())]
    return Matches(
        tuple(classes),
        objects.geometry,
        labels(objects.names.tolist()),
        objects.ignore,
        np.repeat(np.arange(len(gt_boxes)), [len(part) for part in gt_boxes]),
        np.concatenate([part.boxes for part in parts]),
        np.concatenate([labels(part.classes)[part.labels] for part in parts]),
        np.concatenate([part.scores for part in parts]),
        np.repeat(np.arange(len(parts)), [len(part) for part in parts]),
        overlapping_pairs([part.geometry for part in gt_boxes], [part.boxes for part in detections]),
    )


def shared_height(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """[M] the height over which two `[M, 7]` sets of boxes overlap, row by row."""
    overlap = (a[:, 5] + b[:, 5]) / 2 - abs(a[:, 2] - b[:, 2])
    return np.minimum(overlap, np.minimum(a[:, 5], b[:, 5])).clip(min=0)
