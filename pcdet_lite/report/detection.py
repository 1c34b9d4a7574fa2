"""A detector's part of the report."""

from collections.abc import Mapping, Sequence

import numpy as np

from pcdet_lite.data.modules.base import DataModule
from pcdet_lite.data.splits import spread
from pcdet_lite.metrics.evaluator import BoxRecord
from pcdet_lite.metrics.report import Report
from pcdet_lite.report import charts
from pcdet_lite.report.advice import box_advice
from pcdet_lite.report.charts import Chart
from pcdet_lite.report.gallery import FRAMES, read_views
from pcdet_lite.report.issues import ranked_issues
from pcdet_lite.report.outcomes import USUAL_THRESHOLD, Outcomes
from pcdet_lite.report.page import Page
from pcdet_lite.report.views import Mark, detection_marks, label_marks
from pcdet_lite.structures import Finding, Scene

POINT_BINS = np.array([1, 5, 10, 20, 50, 100, 200, 500])
AT_BEST = "At each class's best threshold, and BEV IoU 0.5."


def add_detections(
    page: Page, data: DataModule, records: Mapping[str, BoxRecord], report: Report, findings: Sequence[Finding]
) -> None:
    """Fill the page from each frame's record, and from the scores of them all."""
    if not any(len(record.detections) for record in records.values()):
        page.notes.append("The model gives no detection in any frame.")
    if all(record.gt_boxes is None for record in records.values()):
        titles = {frame: frame for frame in spread(list(records), FRAMES)}
        page.views_title, page.threshold = "Some frames", USUAL_THRESHOLD
        page.views = read_views(data, titles, [], lambda scene: detection_marks(records[scene.frame_id].detections))
        return
    outcomes = Outcomes(records, data.spec.classes, report.thresholds)

    def marks(scene: Scene) -> list[Mark]:
        return outcomes.marks(scene.frame_id) if scene.frame_id in outcomes.frames else label_marks(scene.boxes)

    page.advice += box_advice(outcomes)
    page.issues = ranked_issues(outcomes.issues(data.dataset), findings, data.dataset)
    page.views_title, page.views = (
        "The worst frames",
        read_views(data, outcomes.worst_frames(FRAMES), page.issues, marks),
    )
    objects = outcomes.matches.gt_labels[outcomes.matches.counted]
    page.threshold = float(outcomes.thresholds[np.bincount(objects, minlength=1).argmax()])
    if len(objects):
        names, about = outcomes.classes, "the scan's centre" if data.spec.recentre else "the sensor"
        page.charts += [
            _error_costs(report),
            _precision_recall(outcomes, report),
            _recall(outcomes, "distance", outcomes.distances, _distance_bins(outcomes), f"Distance from {about}"),
            _recall(outcomes, "points", outcomes.point_counts, POINT_BINS, "Points in the box"),
            charts.confusion(AT_BEST, outcomes.confusion, [*names, "(no label)"], [*names, "(missed)"]),
        ]


def _error_costs(report: Report) -> Chart:
    (table,) = (table for table in report.tables if table.key == "errors")
    names, *costs = zip(*table.rows, strict=True)
    caption = "How much the score would rise if only these errors were mended. The costs do not add up."
    return charts.bars(table.title, caption, names, dict(zip(table.columns[1:], costs, strict=True)), "Points of AP")


def _precision_recall(outcomes: Outcomes, report: Report) -> Chart:
    traces = []
    for label, name in enumerate(outcomes.classes):
        if name in report.curves:
            recall, precision = 100 * report.curves[name].T
            traces.append(charts.line(name, label, recall, precision, mode="lines", legendgroup=str(label)))
            traces[-1]["line"]["shape"] = "vh"
        if name in report.thresholds:
            own = outcomes.matches.gt_labels == label
            found, false = (outcomes.found & own).sum(), (outcomes.false & (outcomes.matches.labels == label)).sum()
            at = [100 * found / (outcomes.matches.counted & own).sum()], [100 * found / (found + false)]
            dot = charts.line(name, label, *at, mode="markers+text", marker={"size": 10}, legendgroup=str(label))
            traces.append(
                dot | {"text": [f"{report.thresholds[name]:.2f}"], "textposition": "bottom left", "showlegend": False}
            )
    caption = "At BEV IoU 0.5. A dot marks the score threshold with the best F1."
    return Chart("Precision and recall", caption, traces, charts.axes("Recall, %", "Precision, %", range=[0, 103]))


def _recall(outcomes: Outcomes, subject: str, values: np.ndarray, starts: np.ndarray, axis: str) -> Chart:
    bins, traces = (np.digitize(values, starts) - 1).clip(min=0), []
    for label, name in enumerate(outcomes.classes):
        if (own := outcomes.matches.counted & (outcomes.matches.gt_labels == label)).any():
            totals, found = (np.bincount(bins[rows], minlength=len(starts)) for rows in (own, own & outcomes.found))
            traces.append(charts.shares(name, label, charts.bin_names(starts), totals, found))
    return Chart(f"Recall by {subject}", AT_BEST, traces, charts.axes(axis, "Recall, %", type="category"))


def _distance_bins(outcomes: Outcomes) -> np.ndarray:
    """About six, at round distances."""
    reach = np.percentile(outcomes.distances[outcomes.matches.counted], 98) or 1.0
    steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(reach / 8))
    return np.arange(0, reach, steps[steps >= reach / 8][0])
