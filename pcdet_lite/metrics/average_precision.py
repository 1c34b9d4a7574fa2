"""The lidar-only scores: all-point average precision, the threshold with the best F1, and the errors of the hits."""

from collections.abc import Sequence

import numpy as np

from pcdet_lite.metrics.box_errors import error_table
from pcdet_lite.metrics.box_matches import NONE, Matches, match_boxes
from pcdet_lite.metrics.ranking import rank_class
from pcdet_lite.metrics.report import Report, Table
from pcdet_lite.structures import Boxes, Detections
from pcdet_lite.structures.geometry import wrap_angle

STRICT_IOU = 0.7  # its AP is shown beside the score
CURVE_POINTS = 200


def score_boxes(
    gt_boxes: Sequence[Boxes], detections: Sequence[Detections], classes: Sequence[str], prefix: str = "val"
) -> Report:
    """Score each frame's detections against its labelled boxes."""
    return score_matches(match_boxes(gt_boxes, detections, classes), prefix)


def score_matches(matches: Matches, prefix: str = "val") -> Report:
    """`prefix/mAP`, `prefix/mAP_3d` and each class's scores, over the classes that have a counted object."""
    strict = matches.assign(matches.pairs.value, STRICT_IOU)
    by_class: dict[str, dict[str, float]] = {}
    curves = {}
    rows: list[list[str | int | float]] = []
    for label, name in enumerate(matches.classes):
        ranking = rank_class(matches, matches.matched, label)
        ignored = int((matches.gt_ignored & (matches.gt_labels == label)).sum())
        row: list[str | int | float] = [name, ranking.objects, ignored, int((matches.labels == label).sum())]
        if not ranking.objects:
            rows.append([*row, "-", "-", "-"])
            continue
        curve = ranking.curve
        curves[name] = curve[np.linspace(0, len(curve) - 1, min(len(curve), CURVE_POINTS)).round().astype(int)]
        by_class[name] = own = {
            "AP": ranking.average_precision,
            "AP_3d": rank_class(matches, matches.matched_3d, label).average_precision,
        }
        if best := ranking.best:
            own |= {"threshold": best[0], "F1": best[1]} | _mean_errors(matches, label)
        rows.append([*row, own["AP"], rank_class(matches, strict, label).average_precision, 100 * float(curve[-1, 0])])

    scores = {
        f"{prefix}/m{key}": sum(own[key] for own in by_class.values()) / max(len(by_class), 1)
        for key in ("AP", "AP_3d")
    }
    scores |= {f"{prefix}/{key}/{name}": value for name, own in by_class.items() for key, value in own.items()}
    header = ("class", "objects", "ignored", "detections", "AP", "AP at 0.7", "recall")
    tables = [Table("Average precision at BEV IoU 0.5", header, rows)]
    tables += [_details(by_class), error_table(matches)] if by_class else []
    thresholds = {name: own["threshold"] for name, own in by_class.items() if "threshold" in own}
    return Report(scores, tables, _notes(matches.classes, list(by_class), prefix), curves, thresholds=thresholds)


def _mean_errors(matches: Matches, label: int) -> dict[str, float]:
    """Over the class's hits: the distance between centres, the mean difference of l, w and h, and the angle."""
    hits = (matches.labels == label) & (matches.matched != NONE)
    difference = matches.boxes[hits] - matches.gt_boxes[matches.matched[hits]]
    return {
        "error/center": float(np.linalg.norm(difference[:, :3], axis=1).mean()),
        "error/size": float(abs(difference[:, 3:6]).mean()),
        "error/heading": float(abs(wrap_angle(difference[:, 6])).mean()),
    }


def _details(by_class: dict[str, dict[str, float]]) -> Table:
    columns = {
        "AP_3d": "3D AP",
        "threshold": "best threshold",
        "F1": "F1",
        "error/center": "centre",
        "error/size": "size",
        "error/heading": "heading (rad)",
    }
    rows: list[list[str | int | float]] = [
        [name, *(own.get(key, np.nan) for key in columns)] for name, own in by_class.items()
    ]
    return Table("3D AP at IoU 0.5, best threshold, and mean errors", ("class", *columns.values()), rows)


def _notes(classes: Sequence[str], scored: Sequence[str], prefix: str) -> list[str]:
    if not scored:
        return [f"{prefix}/mAP is 0 because the frames hold no object of {', '.join(classes)} that counts."]
    if absent := [name for name in classes if name not in scored]:
        return [f"{prefix}/mAP leaves out {', '.join(absent)}: the frames hold no such object that counts."]
    return []
