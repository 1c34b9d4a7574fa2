"""The tables in which `check` describes a dataset."""

import math

import numpy as np

from pcdet_lite.data.modules.base import DataModule
from pcdet_lite.data.modules.detection import DetectionDataModule
from pcdet_lite.data.stats.conventions import ConventionEvidence
from pcdet_lite.data.stats.summary import SplitSummary
from pcdet_lite.metrics.report import Table
from pcdet_lite.structures.geometry import in_range

Row = list[str | int | float]


def content_tables(data: DataModule) -> list[Table]:
    """What the files hold, whatever the settings."""
    train, val = data.summary, data.summary_of("val")
    if not isinstance(data, DetectionDataModule):
        columns = ["Split", "Frames", "Labelled", "Fewest points", "Median", "Most"]
        rows = [_frames(name, part, part.has_point_labels) for name, part in (("train", train), ("val", val))]
        return [Table("Frames", columns, rows), _columns(train), _point_classes(data, train, val)]
    columns = ["Split", "Frames", "Labelled", "Fewest points", "Median", "Most", "Labelled as empty"]
    rows = [
        [*_frames(name, part, part.has_boxes), int(part.has_boxes.sum()) - len(np.unique(part.box_frames))]
        for name, part in (("train", train), ("val", val))
    ]
    test = data.convention_evidence
    conventions = [_conventions(test)] if test is not None and len(test.shares) else []
    return [Table("Frames", columns, rows), _columns(train), _box_classes(train, val), *conventions]


def filter_table(data: DataModule) -> Table:
    """Each filter applies to what the one above it kept."""
    summary = data.summary
    finite = int(summary.point_counts.sum())
    points = {"": finite + int(summary.missed_counts.sum()), "points that are real returns": finite}
    if not isinstance(data, DetectionDataModule):
        rows = _shares(points | {"points labelled with data.classes": sum(data.stats.class_counts.values())})
    else:
        inside, box_filters = (
            in_range(summary.points(data.spec.recentre), data.spec.point_range).mean(),
            data.box_filters,
        )
        rows = _shares(points | {"points in data.point_range (estimated)": round(finite * inside)})
        boxes = {
            "": len(box_filters.listed),
            "boxes of data.classes": box_filters.listed.sum(),
            "boxes in data.point_range": box_filters.in_range.sum(),
            "boxes that hold a point": box_filters.learned.sum(),
        }
        rows += _shares(boxes)
    return Table("What each filter keeps of the training split", ["Filter", "Kept", "%"], rows)


def _shares(counts: dict[str, int]) -> list[Row]:
    steps = zip(list(counts.items())[1:], counts.values(), strict=False)
    return [[name, int(kept), 100 * float(kept / before)] for (name, kept), before in steps]


def _frames(split: str, summary: SplitSummary, labelled: np.ndarray) -> Row:
    return [split, len(labelled), int(labelled.sum()), *map(int, np.percentile(summary.point_counts, [0, 50, 100]))]


def _columns(summary: SplitSummary) -> Table:
    columns = zip(
        [*"xyz", *summary.feature_names.tolist()], [*summary.sample_xyz.T, *summary.sample_features.T], strict=True
    )
    rows = [[name, *np.percentile(values, [0, 50, 100]).tolist()] for name, values in columns if len(values)]
    return Table("Columns, in a sample of the training points", ["Column", "Least", "Median", "Most"], rows)


def _box_classes(train: SplitSummary, val: SplitSummary) -> Table:
    rows: list[Row] = []
    for name in np.union1d(train.box_names, val.box_names).tolist():
        ours, theirs = (part.box_names[part.box_name_index] == name for part in (train, val))
        values = np.column_stack([train.box_geometry[ours, 3:6], train.box_point_counts[ours]])
        medians = np.median(values, axis=0).tolist() if ours.any() else [math.nan] * 4
        rows.append([name, int(ours.sum()), int(theirs.sum()), *medians])
    columns = ["Class", "Train", "Val", "Length", "Width", "Height", "Points in a box"]
    return Table("Boxes, and their medians in the training split", columns, rows)


def _point_classes(data: DataModule, train: SplitSummary, val: SplitSummary) -> Table:
    counts = zip(
        data.dataset.point_classes, *(part.label_counts.sum(axis=0).tolist() for part in (train, val)), strict=True
    )
    return Table("Labelled points", ["Class", "Train", "Val"], list(counts))


def _conventions(test: ConventionEvidence) -> Table:
    better = test.better_reading()
    rows: list[Row] = [
        [overrides or "as set", 100 * float(test.shares[:, reading].mean())]
        for reading, overrides in enumerate(test.overrides)
        if " " not in overrides or reading == better
    ]
    return Table(f"Box convention, tested on {len(test.shares):,} boxes", ["Reading", "% of the objects' points"], rows)
