"""Look for the mistakes that let a training run, and cost it its score. `train` and `check` both start here."""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from pcdet_lite.data.modules.base import DataModule
from pcdet_lite.data.modules.detection import DetectionDataModule
from pcdet_lite.data.stats.auto_space import MISSING_OBJECTS, distinct_places
from pcdet_lite.data.stats.summary import SplitSummary
from pcdet_lite.structures import Finding, UserError
from pcdet_lite.structures.findings import ranked
from pcdet_lite.structures.geometry import in_range, wrap_angle

LEVEL_RATIO = 50  # between two frames' features: one is in 0 to 1, say, and the other in 0 to 255
LOST_SHARE = 0.3  # of the objects, to one filter
BLIND_SHARE = 0.2  # of the points in range


def diagnose(data: DataModule) -> list[Finding]:
    """Audit the training and validation splits.

    Returns:
        What looks wrong, the worst first.

    Raises:
        UserError: Something would stop the run, such as a damaged validation scan.
    """
    findings: list[Finding] = []
    try:
        findings.extend(_checks(data))
    except UserError as error:
        if causes := [str(finding) for finding in findings if finding.severity == "serious"]:
            raise UserError("\n\nThis may be why: ".join([str(error), *causes])) from error
        raise
    return ranked(findings)


def _checks(data: DataModule) -> Iterator[Finding]:
    if isinstance(data, DetectionDataModule):
        yield from _convention(data)  # first, since it may explain why nothing is left to learn
        yield from _spellings(data, data.summary.box_names.tolist())
        yield from _lost_objects(data)
        yield from _blind_sector(data)
    else:
        yield from _spellings(data, list(data.dataset.point_classes))
        yield from _class_zero(data)
    yield from _feature_levels(data)
    yield from _validation(data, data.summary_of("val"))


def _convention(data: DetectionDataModule) -> Iterator[Finding]:
    test = data.convention_evidence
    if test is not None and (reading := test.better_reading()) is not None:
        now, better = test.shares[:, [0, reading]].mean(axis=0)
        yield Finding(
            "box_convention",
            "serious",
            f"The boxes seem misread. With {test.overrides[reading]} they hold {better:.0%} of their objects' points, "
            f"and as read now {now:.0%}.",
            "Add that to the command.",
        )


def _spellings(data: DataModule, names: list[str]) -> Iterator[Finding]:
    alike, selection = defaultdict(list), data.selection
    for name in names:
        alike[re.sub(r"[\s_-]", "", name.casefold())].append(name)
    for group in alike.values():
        learned = [selection.rename(name) for name in group if selection.rename(name) in selection.classes]
        others = [name for name in group if learned and selection.rename(name) != learned[0]]
        if others := [name for name in others if not selection.is_ignored(name)]:
            merged = dict(selection.class_map) | dict.fromkeys(others, learned[0])
            mapping = ",".join(f"{name}:{target}" for name, target in merged.items())
            yield Finding(
                "class_spellings",
                "serious",
                f"The labels hold {' beside '.join(group)}, which count as different classes.",
                f'To merge them, add "data.class_map={{{mapping}}}".',
            )


def _class_zero(data: DataModule) -> Iterator[Finding]:
    if "0" in data.spec.classes and data.settings.classes == "auto":
        yield Finding(
            "class_zero",
            "serious",
            "Class 0 is learned like any other.",
            "If it marks unlabelled points, add data.ignore=[0].",
        )


def _lost_objects(data: DetectionDataModule) -> Iterator[Finding]:
    _ = data.stats  # stops the run if nothing is left
    listed, inside, learned = (
        mask.sum() for mask in (data.box_filters.listed, data.box_filters.in_range, data.box_filters.learned)
    )
    if inside < (1 - LOST_SHARE) * listed:
        yield Finding(
            "out_of_range",
            "serious",
            f"data.point_range keeps only {inside / listed:.0%} of the objects.",
            "Widen it, or set it to auto.",
        )
    if learned < (1 - LOST_SHARE) * inside:
        yield Finding(
            "empty_boxes",
            "serious",
            f"{1 - learned / inside:.0%} of the boxes hold no point.",
            "Check that each label file belongs to its scan, and has the same axes and unit.",
        )


def _blind_sector(data: DetectionDataModule) -> Iterator[Finding]:
    """The widest sector around the sensor that holds no box."""
    summary, spec = data.summary, data.spec
    if spec.recentre:
        return
    boxes, points = summary.box_geometry, summary.sample_xyz[in_range(summary.sample_xyz, spec.point_range)]
    bearings = np.sort(np.arctan2(boxes[:, 1], boxes[:, 0]))
    gaps = np.diff(bearings, append=bearings[0] + 2 * np.pi)
    start, gap = bearings[gaps.argmax()], gaps.max()
    share = ((np.arctan2(points[:, 1], points[:, 0]) - start) % (2 * np.pi) < gap).mean()
    if share >= BLIND_SHARE and share * distinct_places(boxes, np.median(boxes[:, 3])) >= MISSING_OBJECTS:
        first, last = np.degrees(wrap_angle(np.array([start + gap, start])))
        yield Finding(
            "unlabelled_sector",
            "serious",
            f"All boxes lie at bearings from {first:.0f}° to {last:.0f}°, but {share:.0%} of the points in range lie "
            "elsewhere. Objects there are learned as background.",
            "Label them, or cut the scans to the labelled view.",
        )


def _feature_levels(data: DataModule) -> Iterator[Finding]:
    summary, frames = data.summary, data.frames("train")
    for name, levels in zip(summary.feature_names.tolist(), summary.feature_levels.T, strict=True):
        lowest, highest = np.where(levels > 0, levels, np.inf).argmin(), levels.argmax()
        if name in data.spec.features and levels[highest] > LEVEL_RATIO * levels[lowest] > 0:
            yield Finding(
                "feature_scales",
                "serious",
                f"{name} reaches {levels[lowest]:.4g} in frame {frames[lowest]}, but {levels[highest]:.4g} in frame "
                f"{frames[highest]}.",
                "Bring all scans to one scale, or leave it out of data.features.",
            )


def _validation(data: DataModule, summary: SplitSummary) -> Iterator[Finding]:
    if summary.point_counts.any() and (missing := set(data.spec.features) - set(summary.feature_names.tolist())):
        raise UserError(
            f"The training scans have {', '.join(sorted(missing))}, but some validation scans do not.\n"
            "Leave it out of data.features."
        )
    if isinstance(data, DetectionDataModule):
        names = summary.box_names.tolist()
    else:
        counts = summary.label_counts.sum(axis=0)
        names = [name for name, count in zip(data.dataset.point_classes, counts, strict=True) if count]
    selection = data.selection
    labels = selection.labels(names)
    if not (labels >= 0).any():
        yield Finding(
            "no_score",
            "serious",
            "The validation frames hold no label of data.classes, so they give no score.",
            "Set data.splits.val.",
        )
    unseen = [name for name, label in zip(names, labels, strict=True) if label < 0 and not selection.is_ignored(name)]
    if unseen and data.settings.classes == "auto":
        yield Finding(
            "validation_only_class",
            "serious",
            f"Only the validation frames hold {', '.join(unseen)}, which will be neither learned nor scored.",
            "Move some of those frames to data.splits.train.",
        )
