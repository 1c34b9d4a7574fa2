"""Precision and recall along one class's detections."""

from dataclasses import dataclass

import numpy as np

from pcdet_lite.metrics.box_matches import NONE, Matches


@dataclass(frozen=True)
class Ranking:
    """One class's detections by falling score. Equal scores enter together, so the frames' order does not matter."""

    thresholds: np.ndarray  # [K] each distinct score
    kept: np.ndarray  # [K] the detections that score as much or more...
    hits: np.ndarray  # [K] ...and how many of them found an object
    objects: int

    @classmethod
    def of(cls, scores: np.ndarray, hits: np.ndarray, objects: int) -> "Ranking":
        order = np.argsort(-scores)
        last = np.flatnonzero(np.diff(scores[order], append=-np.inf))
        return cls(scores[order][last], last + 1, hits[order].cumsum()[last], objects)

    @property
    def curve(self) -> np.ndarray:
        """[K, 2] recall from 0 up, and the best precision at that recall or beyond."""
        hits = np.r_[0, self.hits]
        precision = np.maximum.accumulate((hits / np.r_[1, self.kept])[::-1])[::-1]
        steps = np.unique(hits, return_index=True)[1]
        return np.column_stack([hits[steps] / self.objects, precision[steps]])

    @property
    def average_precision(self) -> float:
        curve = self.curve
        return round(100 * float(np.diff(curve[:, 0]) @ curve[1:, 1]), 10)  # rounded, so that perfect is exactly 100

    @property
    def best(self) -> tuple[float, float] | None:
        """The threshold with the best F1, and that F1 in percent. None if nothing was found."""
        f1 = 200 * self.hits / (self.kept + self.objects)
        return (float(self.thresholds[f1.argmax()]), float(f1.max())) if f1.any() else None


def rank_class(matches: Matches, matched: np.ndarray, label: int) -> Ranking:
    hits = matched != NONE
    judged = (matches.labels == label) & (hits | ~matches.excused)
    return Ranking.of(matches.scores[judged], hits[judged], int((matches.counted & (matches.gt_labels == label)).sum()))
