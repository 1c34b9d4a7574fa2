"""Read the frames that a report shows, and give each issue a view."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from pcdet_lite.data.modules.base import DataModule
from pcdet_lite.report.issues import Issue
from pcdet_lite.report.page import MOST_ROWS
from pcdet_lite.report.views import CLOSE_POINTS, FRAME_POINTS, Mark, View, box_view, label_marks, point_view
from pcdet_lite.structures import Scene

FRAMES = 10
MOST_LABELS = 100  # in the view of an issue that concerns a whole frame
READING_SECONDS = 10.0  # after which no further frame is read


def read_views(
    data: DataModule,
    titles: Mapping[str, str],
    issues: Sequence[Issue],
    marks: Callable[[Scene], Sequence[Mark]] = lambda scene: label_marks(scene.boxes),
    first_index: int = 0,
) -> list[View]:
    """A view of each frame in `titles`, then one for each of the first issues, whose `view` is set."""
    of_frame: dict[str, list[Issue]] = defaultdict(list, {frame: [] for frame in titles})
    for issue in issues[:MOST_ROWS]:
        of_frame[issue.frame].append(issue)
    frames, close, deadline = list[View](), list[tuple[Issue, View]](), time.monotonic() + READING_SECONDS
    for frame, own in of_frame.items():
        scene = data.selection.select(data.dataset.read(frame), data.dataset.point_classes)
        shown, labels = marks(scene), label_marks(scene.boxes)
        if frame in titles:
            frames.append(_view(titles[frame], data, scene, shown, FRAME_POINTS))
        for issue in own:
            title = f"{frame}: {issue.kind.replace('_', ' ')}" + (f", {issue.class_name}" if issue.class_name else "")
            view = box_view(title, scene, shown, CLOSE_POINTS // 2, issue.box) if issue.box is not None else None
            close.append((issue, view or _view(title, data, scene, labels[:MOST_LABELS], CLOSE_POINTS // 2)))
        if time.monotonic() > deadline:
            break
    ranks = {id(issue): rank for rank, issue in enumerate(issues[:MOST_ROWS])}
    close.sort(key=lambda pair: ranks[id(pair[0])])
    for index, (issue, _) in enumerate(close, first_index + len(frames)):
        issue.view = index
    return frames + [view | {"listed": True, "score": issue.score} for issue, view in close]


def _view(title: str, data: DataModule, scene: Scene, marks: Sequence[Mark], points: int) -> View:
    if scene.point_labels is not None and data.task == "segmentation":
        return point_view(title, scene, data.spec.classes, None, 2 * points)
    return box_view(title, scene, marks, points)
