"""Accuracy and IoU, from one confusion matrix over all the points of all the frames."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pcdet_lite.io.labels.point_labels import write_point_labels
from pcdet_lite.metrics.report import Report, Table
from pcdet_lite.structures import UNLABELLED, Segmentation

CHUNK = 1 << 22  # points
DISTANCES = np.append(0, np.outer(10.0 ** np.arange(-2, 6), [1, 1.5, 2, 3, 5, 7]))  # where bins start, in any unit


def confusion_matrix(gt_labels: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """[C, C + 1] counts by true and predicted class. The last column holds the points that were given none."""
    counts = np.zeros(classes * (classes + 1), np.int64)
    for start in range(0, len(gt_labels), CHUNK):
        true, guess = (labels[start : start + CHUNK].astype(np.int64) for labels in (gt_labels, predicted))
        counts += np.bincount((true * (classes + 1) + guess % (classes + 1))[true != UNLABELLED], minlength=len(counts))
    return counts.reshape(classes, classes + 1)


def count_by_distance(xyz: np.ndarray, centre: np.ndarray, gt_labels: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """[2, len(DISTANCES)] the labelled points, and those that are right, by their distance from `centre` in x and y."""
    counts = np.zeros((2, len(DISTANCES)), np.int64)
    for start in range(0, len(xyz), CHUNK):
        rows = start + np.flatnonzero(gt_labels[start : start + CHUNK] != UNLABELLED)
        bins = np.digitize(np.hypot(*(xyz[rows, :2] - centre[:2]).T), DISTANCES) - 1
        for own, part in zip(counts, (bins, bins[gt_labels[rows] == predicted[rows]]), strict=True):
            own += np.bincount(part, minlength=len(own))
    return counts


def class_iou(confusion: np.ndarray) -> np.ndarray:
    """[C] in percent, and 0 for a class that is neither there nor predicted."""
    hits = confusion.diagonal()
    return 100 * hits / (confusion.sum(axis=1) + confusion.sum(axis=0)[:-1] - hits).clip(min=1)


def score_points(confusion: np.ndarray, classes: Sequence[str], prefix: str = "val") -> Report:
    """`prefix/accuracy`, and `prefix/mIoU` and `prefix/IoU/<class>` over the classes that some point truly has."""
    points, predicted, hits = confusion.sum(axis=1).tolist(), confusion.sum(axis=0).tolist(), confusion.diagonal()
    ious, rows = {}, list[list[str | int | float]]()
    for label, (name, iou) in enumerate(zip(classes, class_iou(confusion).tolist(), strict=True)):
        if points[label]:
            ious[f"{prefix}/IoU/{name}"] = iou
            precision = 100 * float(hits[label]) / predicted[label] if predicted[label] else np.nan
            rows.append(
                [name, points[label], predicted[label], iou, 100 * float(hits[label]) / points[label], precision]
            )
    mean, accuracy = sum(ious.values()) / max(len(ious), 1), 100 * float(hits.sum()) / max(sum(points), 1)
    notes = []
    if absent := [name for name, count in zip(classes, points, strict=True) if not count]:
        notes.append(f"{prefix}/mIoU leaves out {', '.join(absent)}: no point has that label.")
    title = f"mIoU {mean:.2f} and accuracy {accuracy:.2f}, over {sum(points):,} labelled points"
    return Report(
        {f"{prefix}/mIoU": mean, f"{prefix}/accuracy": accuracy} | ious,
        [Table(title, ("class", "points", "predicted", "IoU", "recall", "precision"), rows, key="IoU")],
        notes,
        confusion=confusion,
    )


class SegmentationBenchmark:
    """A public segmentation benchmark, for `Scoring(benchmark=...)`.

    Args:
        name: The prefix of its score, such as `semantickitti`.
    """

    task = "segmentation"

    def __init__(self, name: str) -> None:
        self.name = name

    def score(self, confusion: np.ndarray, classes: Sequence[str], dataset_classes: Sequence[str]) -> Report:
        """The mean IoU over all the dataset's classes, in which an absent class counts as 0.

        Args:
            confusion: `[C, C + 1]` points by true and predicted class. The last column is no class.
            classes: The C classes that the model learned.
            dataset_classes: All the classes that the dataset labels.

        Returns:
            A report with `NAME/mIoU` in percent, or with only a note if the two sets of classes differ.
        """
        key = f"{self.name}/mIoU"
        if set(classes) != set(dataset_classes):
            return Report(notes=[f"There is no {key}: it needs all {len(dataset_classes)} classes, as they are."])
        mean = float(class_iou(confusion).mean())
        return Report({key: mean}, notes=[f"{key} is {mean:.2f}, the mean over all {len(classes)} classes."])

    def write_submission(self, reference: str, found: Segmentation, folder: Path) -> None:
        """Write one frame's label file, in the dataset's own ids.

        Args:
            reference: The file's path below `folder`, from the dataset's `reference(frame)`.
            found: The class of each of the frame's points.
            folder: The submission's folder.
        """
        write_point_labels(folder / reference, found.ids)
