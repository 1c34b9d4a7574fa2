"""The lidar-only score: all-point average precision on the overlap of boxes seen from above."""

from collections.abc import Sequence

import numpy as np

from pcdet_lite import ops
from pcdet_lite.metrics.matching import close_pairs, match_in_order
from pcdet_lite.metrics.report import Report, Table
from pcdet_lite.structures import Boxes, Detections

THRESHOLDS = np.array([0.5, 0.7])  # BEV IoU: the first gives the score, the second is shown beside it
IGNORED_COVER = 0.5  # the share of a detection's footprint that an ignored box must cover to excuse it
CURVE_POINTS = 200


def score_boxes(
    truth: Sequence[Boxes], found: Sequence[Detections], classes: Sequence[str], prefix: str = "val"
) -> Report:
    """`prefix/mAP` and `prefix/AP/<class>`, over the classes that have a counted object.

    By falling score, each detection takes the free object of its class that it overlaps most. One that takes none
    and lies on an ignored box of any class counts nothing.
    """
    objects = Boxes.concatenate(truth)
    detections = [*found, Detections.empty(tuple(classes))]
    scores = np.concatenate([part.scores for part in detections])
    names = np.concatenate([np.array(part.classes, str)[part.labels] for part in detections])
    areas = np.concatenate([part.boxes[:, 3] * part.boxes[:, 4] for part in detections])

    pairs = close_pairs([part.geometry for part in truth], [part.boxes for part in found], ops.box_iou_bev)
    both_areas = objects.geometry[pairs.truth, 3:5].prod(axis=1) + areas[pairs.found]
    shared_area = both_areas * pairs.value / (1 + pairs.value)
    excused = np.zeros(len(scores), bool)
    excused[pairs.found[objects.ignore[pairs.truth] & (shared_area >= IGNORED_COVER * areas[pairs.found])]] = True

    same_class = objects.names[pairs.truth] == names[pairs.found]
    pairs = pairs.take(same_class & ~objects.ignore[pairs.truth] & (pairs.value >= THRESHOLDS.min()))
    pairs = pairs.take(np.lexsort((-pairs.value, pairs.found, -scores[pairs.found])))
    rows, columns = match_in_order(pairs, pairs.value[:, None] >= THRESHOLDS).nonzero()
    hits = np.zeros((len(scores), len(THRESHOLDS)), bool)
    hits[pairs.found[rows], columns] = True

    precisions, curves, absent = {}, {}, []
    table: list[list[str | int | float]] = []
    for name in classes:
        ignore = objects.ignore[objects.names == name]
        counted, mine = int((~ignore).sum()), names == name
        row: list[str | int | float] = [name, counted, int(ignore.sum()), int(mine.sum())]
        if not counted:
            absent.append(name)
            table.append([*row, "-", "-", "-"])
            continue
        curve, strict = (_curve(scores, hit, mine & (hit | ~excused), counted) for hit in hits.T)
        precisions[f"{prefix}/AP/{name}"] = area = _area(curve)
        curves[name] = curve[np.linspace(0, len(curve) - 1, min(len(curve), CURVE_POINTS)).round().astype(int)]
        table.append([*row, area, _area(strict), 100 * float(curve[-1, 0])])

    notes = []
    if not precisions:
        notes.append(f"{prefix}/mAP is 0 because the frames hold no object of {', '.join(classes)} that counts.")
    elif absent:
        notes.append(f"{prefix}/mAP leaves out {', '.join(absent)}: the frames hold no such object that counts.")
    mean = sum(precisions.values()) / max(len(precisions), 1)
    header = ("class", "objects", "ignored", "detections", "AP", "AP at 0.7", "recall")
    title = "Average precision at BEV IoU 0.5"
    return Report({f"{prefix}/mAP": mean} | precisions, [Table(title, header, table)], notes, curves)


def _curve(scores: np.ndarray, hits: np.ndarray, judged: np.ndarray, objects: int) -> np.ndarray:
    """[K, 2] recall from 0 up, and the best precision at that recall or beyond."""
    order = np.argsort(-scores[judged])
    # Equal scores enter together, so that the order of the frames does not matter.
    last = np.flatnonzero(np.diff(scores[judged][order], append=-np.inf))
    true = np.r_[0, hits[judged][order].cumsum()[last]]
    precision = np.maximum.accumulate((true / np.r_[1, last + 1])[::-1])[::-1]
    steps = np.unique(true, return_index=True)[1]
    return np.column_stack([true[steps] / objects, precision[steps]])


def _area(curve: np.ndarray) -> float:
    return round(100 * float(np.diff(curve[:, 0]) @ curve[1:, 1]), 10)  # rounded, so that perfect is exactly 100
