"""The first scans of a sequence and their results, to step through in the viewer."""

import numpy as np

from pcdet_lite.report.page import Page
from pcdet_lite.report.views import View, box_view, detection_marks, point_view
from pcdet_lite.structures import Detections, Scene, Segmentation

SCANS = 40
POINTS = 10_000  # of each


def result_view(title: str, scene: Scene, result: Detections | Segmentation) -> View:
    if isinstance(result, Segmentation):
        return point_view(title, scene, result.classes, result.labels, 2 * POINTS)
    return box_view(title, scene, detection_marks(result), POINTS) | {"tracked": result.track_ids is not None}


def add_sequence(page: Page, title: str, views: list[View]) -> None:
    """Put these views before the page's others. If they lie close together, they share one camera."""
    bounds = np.array([view["bounds"] for view in views]).reshape(-1, 3, 2)
    if len(views) and not any(any(view["origin"]) for view in views):
        union = np.column_stack([bounds[:, :, 0].min(axis=0), bounds[:, :, 1].max(axis=0)])
        if np.ptp(union, axis=1).max() < 2 * np.median(np.ptp(bounds, axis=2).max(axis=1)):
            views = [view | {"bounds": union.tolist()} for view in views]
    for issue in page.issues or ():
        issue.view = None if issue.view is None else issue.view + len(views)
    page.views_title, page.views = title, views + page.views
