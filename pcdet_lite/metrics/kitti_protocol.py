"""The precision curves of the KITTI object benchmark (Geiger, Lenz and Urtasun, 2012)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pcdet_lite import ops
from pcdet_lite.io.benchmarks.kitti_objects import DONT_CARE, KittiObjects
from pcdet_lite.metrics.matching import Pairs, close_pairs, match_in_order

SLOTS = 41  # recalls 0, 1/40, ..., 1


class Difficulty(NamedTuple):
    min_height: float  # pixels
    max_occlusion: int
    max_truncation: float


DIFFICULTIES = {"easy": Difficulty(40, 0, 0.15), "moderate": Difficulty(25, 1, 0.3), "hard": Difficulty(25, 2, 0.5)}

# The overlap that a match must exceed, strict and loose.
MIN_OVERLAPS = {"Car": (0.7, 0.5), "Pedestrian": (0.5, 0.25), "Cyclist": (0.5, 0.25)}

# To find one of these under the class's name is neither right nor wrong.
LOOKALIKES = {"Car": "van", "Pedestrian": "person_sitting"}


class Comparison:
    """The labels and detections of a split, and every overlap between them."""

    def __init__(self, labels: Sequence[KittiObjects], results: Sequence[KittiObjects]) -> None:
        self.labels, self.results = KittiObjects.concatenate(labels), KittiObjects.concatenate(results)
        self._label_names, self._result_names = np.char.lower(self.labels.names), np.char.lower(self.results.names)

        gt_boxes = _per_frame(self.labels.upright_boxes(), labels)
        detections = _per_frame(self.results.upright_boxes(), results)
        gt_2d, detection_2d = [part.image_boxes for part in labels], [part.image_boxes for part in results]
        touching = close_pairs(gt_2d, detection_2d, _shared_area)
        gt_area, detection_area = _area(self.labels)[touching.gt], _area(self.results)[touching.detection]
        self._pairs = {
            "bbox": touching._replace(value=touching.value / (gt_area + detection_area - touching.value)),
            "bev": close_pairs(gt_boxes, detections, ops.box_iou_bev),
            "3d": close_pairs(gt_boxes, detections, ops.box_iou_3d),
        }
        # The largest share of each detection's 2D box that one DontCare region covers.
        self._dont_care = np.zeros(len(self.results))
        regions = self._label_names[touching.gt] == DONT_CARE
        np.maximum.at(self._dont_care, touching.detection[regions], (touching.value / detection_area)[regions])

    def objects(self, name: str, difficulty: Difficulty) -> tuple[np.ndarray, np.ndarray]:
        """Masks of the labels that count, and of those that are ignored."""
        labels, named = self.labels, self._label_names == name.lower()
        counted = (
            named
            & (labels.image_heights > difficulty.min_height)
            & (labels.occlusion <= difficulty.max_occlusion)
            & (labels.truncation <= difficulty.max_truncation)
        )
        return counted, (named & ~counted) | (self._label_names == LOOKALIKES.get(name, ""))

    def detections(self, name: str, difficulty: Difficulty) -> tuple[np.ndarray, np.ndarray]:
        """Masks of the detections that count, and of those that are ignored: the small ones, of any class."""
        small = np.abs(self.results.image_heights) < difficulty.min_height
        return (self._result_names == name.lower()) & ~small, small

    def curves(self, name: str, difficulty: Difficulty, space: str, min_overlap: float) -> np.ndarray:
        """[2, SLOTS] precision and orientation similarity, by overlap in `bbox`, `bev` or `3d`."""
        counted, ignored = self.objects(name, difficulty)
        judged, small = self.detections(name, difficulty)
        scores, pairs = self.results.scores, self._pairs[space]
        pairs = pairs.take(
            (pairs.value > min_overlap) & (counted | ignored)[pairs.gt] & (judged | small)[pairs.detection]
        )

        # First each object takes its best-scoring detection. The scores of the hits give the thresholds.
        pairs = pairs.take(np.lexsort((pairs.detection, -scores[pairs.detection], pairs.gt)))
        matched = match_in_order(pairs, np.ones((len(pairs.detection), 1), bool))[:, 0]
        hit_scores = scores[pairs.detection[matched & counted[pairs.gt] & judged[pairs.detection]]]
        thresholds = _thresholds(hit_scores, int(counted.sum()))

        # Then, at each threshold, it takes the one that it overlaps most. Ignored detections come last and count
        # nothing, so they can be left out.
        pairs = pairs.take(judged[pairs.detection])
        pairs = pairs.take(np.lexsort((pairs.detection, -pairs.value, pairs.gt)))
        matched = match_in_order(pairs, scores[pairs.detection, None] >= thresholds)
        hits = matched & counted[pairs.gt, None]
        liable = judged & (self._dont_care <= min_overlap) if space == "bbox" else judged
        above = liable.sum() - np.searchsorted(np.sort(scores[liable]), thresholds)
        false = above - matched[liable[pairs.detection]].sum(axis=0)

        true = hits.sum(axis=0)
        curves = np.zeros((2, SLOTS))
        curves[:, : len(thresholds)] = np.stack([true, self._similarity(pairs) @ hits]) / np.maximum(true + false, 1)
        return np.maximum.accumulate(curves[:, ::-1], axis=1)[:, ::-1]

    def _similarity(self, pairs: Pairs) -> np.ndarray:
        return (1 + np.cos(self.labels.alpha[pairs.gt] - self.results.alpha[pairs.detection])) / 2


def _thresholds(hit_scores: np.ndarray, objects: int) -> np.ndarray:
    """The scores at which recall comes nearest to each slot, falling."""
    scores = np.sort(hit_scores)[::-1]
    rank = np.arange(len(scores))
    here, after = (rank + 1) / max(objects, 1), (rank + 2) / max(objects, 1)
    kept: list[int] = []
    start, target = 0, 0.0
    while start < len(scores):
        nearest = after[start:] - target >= target - here[start:]
        nearest[-1] = True
        kept.append(start + int(nearest.argmax()))
        start, target = kept[-1] + 1, target + 1 / (SLOTS - 1)
    return scores[kept]


def _per_frame(rows: np.ndarray, frames: Sequence[KittiObjects]) -> list[np.ndarray]:
    return np.split(rows, np.cumsum([len(frame) for frame in frames], dtype=np.int64))[:-1]


def _shared_area(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    sides = np.minimum(a[:, None, 2:], b[:, 2:]) - np.maximum(a[:, None, :2], b[:, :2])
    return np.maximum(sides[..., 0], 0) * np.maximum(sides[..., 1], 0)


def _area(objects: KittiObjects) -> np.ndarray:
    return (objects.image_boxes[:, 2] - objects.image_boxes[:, 0]) * objects.image_heights
