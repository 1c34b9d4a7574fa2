"""A segmenter's part of the report."""

from collections.abc import Mapping, Sequence

import numpy as np

from pcdet_lite.data.modules.base import DataModule
from pcdet_lite.metrics.evaluator import PointRecord
from pcdet_lite.metrics.report import Report
from pcdet_lite.metrics.segmentation import DISTANCES, class_iou
from pcdet_lite.report import charts
from pcdet_lite.report.advice import point_advice
from pcdet_lite.report.charts import Chart
from pcdet_lite.report.gallery import read_views
from pcdet_lite.report.issues import ranked_issues
from pcdet_lite.report.page import Page
from pcdet_lite.report.views import View
from pcdet_lite.structures import Finding


def add_segmentations(
    page: Page,
    data: DataModule,
    records: Mapping[str, PointRecord | None],
    report: Report,
    findings: Sequence[Finding],
    worst: Sequence[View],
) -> None:
    """Fill the page from each frame's record, the scores of them all, and the views that were kept while scoring."""
    page.views_title, page.views = "Some frames", list(worst)
    if (confusion := report.confusion) is None or not confusion.any():
        return
    classes, (present,) = data.spec.classes, confusion.sum(axis=1).nonzero()
    page.advice += point_advice(confusion, classes)
    page.issues = ranked_issues([], findings, data.dataset)
    page.views_title = "The worst frames"
    page.views += read_views(data, {}, page.issues, first_index=len(worst))
    names, ious = [classes[label] for label in present], class_iou(confusion)[present].tolist()
    page.charts += [
        charts.bars("IoU of each class", "Over all the labelled points.", names, {"IoU": ious}, "IoU, %"),
        charts.confusion("Points, shaded by their share of the row.", confusion[present], names, [*classes, "(none)"]),
        _accuracy(np.sum([record.by_distance for record in records.values() if record], axis=0), data.spec.recentre),
    ]


def _accuracy(counts: np.ndarray, recentred: bool) -> Chart:
    (filled,) = counts[0].nonzero()
    bins = slice(filled[0], filled[-1] + 1)
    trace = charts.shares("All classes", 0, charts.bin_names(DISTANCES)[bins], *counts[:, bins])
    axis = "Distance from " + ("the scan's centre" if recentred else "the sensor")
    caption = "The share of the labelled points that get their class."
    return Chart("Accuracy by distance", caption, [trace], charts.axes(axis, "Accuracy, %", type="category"))
