"""What kind of error each detection is, and the AP that each kind costs, after TIDE (Bolya et al., 2020)."""

from dataclasses import dataclass, replace

import numpy as np

from pcdet_lite import ops
from pcdet_lite.metrics.box_matches import MIN_IOU, NONE, Matches
from pcdet_lite.metrics.ranking import Ranking
from pcdet_lite.metrics.report import Table

NEAR_IOU = 0.1  # in BEV; a detection that overlaps no object so much is false
PARTS = {"centre": [0, 1], "height": [2, 5], "size": [3, 4], "heading": [6]}  # the columns of a box
KINDS = ("false", "duplicate", "wrong class", *PARTS)
FALSE, DUPLICATE, WRONG_CLASS, PLACEMENT = range(4)  # the parts are numbered from PLACEMENT on


@dataclass(frozen=True)
class BoxErrors:
    """The errors of D detections, by BEV IoU or by 3D IoU."""

    matches: Matches
    matched: np.ndarray  # [D] as in Matches
    kinds: np.ndarray  # [D] indices into KINDS; NONE for a hit, and for a detection that does not count
    targets: np.ndarray  # [D] the object that a hit or an error lies on, or NONE
    overlaps: np.ndarray  # [D] the IoU of an error with it

    @classmethod
    def of(cls, matches: Matches, in_3d: bool) -> "BoxErrors":
        matched, iou = (matches.matched_3d, matches.iou_3d) if in_3d else (matches.matched, matches.pairs.value)
        is_error = (matched == NONE) & ~matches.excused & (matches.labels != NONE)
        gt, detection, bev = matches.pairs
        same = matches.gt_labels[gt] == matches.labels[detection]
        (rows,) = (is_error[detection] & matches.counted[gt] & (bev >= NEAR_IOU)).nonzero()
        # A good overlap explains a detection better than a poor one, and then its own class better than another.
        rows = rows[np.lexsort((-bev[rows], ~same[rows], bev[rows] < MIN_IOU, detection[rows]))]
        rows = rows[np.unique(detection[rows], return_index=True)[1]]

        kinds, targets, overlaps = np.where(is_error, FALSE, NONE), matched.copy(), np.zeros(len(matched))
        targets[detection[rows]], overlaps[detection[rows]] = gt[rows], iou[rows]
        kinds[detection[rows]] = np.select(
            [~same[rows], np.isin(gt[rows], matched)], [WRONG_CLASS, DUPLICATE], PLACEMENT
        )
        (placed,) = (kinds == PLACEMENT).nonzero()
        kinds[placed] += _worst_part(matches.boxes[placed], matches.gt_boxes[targets[placed]], in_3d)
        return cls(matches, matched, kinds, targets, overlaps)

    @property
    def missed(self) -> np.ndarray:
        """[G] the objects on which no detection lies, however badly."""
        return self.matches.counted & ~np.isin(np.arange(len(self.matches.gt_boxes)), self.targets)

    def best_on_free_objects(self, kind: int) -> np.ndarray:
        """The rows of the errors of this kind that score best on each object that nothing finds."""
        (rows,) = ((self.kinds == kind) & (self.targets != NONE) & ~np.isin(self.targets, self.matched)).nonzero()
        rows = rows[np.argsort(-self.matches.scores[rows], kind="stable")]
        return rows[np.unique(self.targets[rows], return_index=True)[1]]

    def costs(self) -> dict[str, float]:
        """For each kind, how much higher mAP would be if only the errors of that kind were mended."""
        matches, hits, judged = self.matches, self.matched != NONE, (self.matched != NONE) | (self.kinds != NONE)
        now = _mean_ap(matches, hits, judged, matches.counted)
        costs = {"missed": _mean_ap(matches, hits, judged, matches.counted & ~self.missed) - now}
        for kind, name in enumerate(KINDS):
            rows = self.best_on_free_objects(kind)  # these become hits, and the others of the kind go
            mended, labels = hits.copy(), matches.labels.copy()
            mended[rows], labels[rows] = True, matches.gt_labels[self.targets[rows]]
            kept = mended | (judged & (self.kinds != kind))
            costs[name] = _mean_ap(replace(matches, labels=labels), mended, kept, matches.counted) - now
        return costs


def error_table(matches: Matches) -> Table:
    bev, solid = (BoxErrors.of(matches, in_3d).costs() for in_3d in (False, True))
    rows: list[list[str | int | float]] = [
        [f"badly placed: {kind}" if kind in PARTS else kind, bev[kind], solid[kind]] for kind in bev
    ]
    return Table("The AP that each kind of error costs", ("error", "mAP", "3D mAP"), rows, key="errors")


def _mean_ap(matches: Matches, hits: np.ndarray, judged: np.ndarray, objects: np.ndarray) -> float:
    """Over the classes that `matches` counts. One with no object left to find is perfect."""
    scores = []
    for label in np.unique(matches.gt_labels[matches.counted]):
        own, count = judged & (matches.labels == label), int((objects & (matches.gt_labels == label)).sum())
        scores.append(Ranking.of(matches.scores[own], hits[own], count).average_precision if count else 100.0)
    return float(np.mean(scores)) if scores else 0.0


def _worst_part(boxes: np.ndarray, truth: np.ndarray, in_3d: bool) -> np.ndarray:
    """[M] the one of PARTS whose true values would raise each box's IoU most."""
    iou, overlaps = ops.box_iou_3d if in_3d else ops.box_iou_bev, np.zeros((len(PARTS), len(boxes)))
    for part, columns in enumerate(PARTS.values()):
        mended = boxes.copy()
        mended[:, columns] = truth[:, columns]
        for start in range(0, len(boxes), 64):
            block = slice(start, start + 64)
            overlaps[part, block] = np.asarray(iou(mended[block], truth[block])).diagonal()
    return overlaps.argmax(axis=0)
