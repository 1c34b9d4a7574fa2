"""Look for the mistakes that let a training run, and cost it its score. `train` and `check` both start here."""

import logging
from collections.abc import Iterator

import numpy as np

from pcdet_lite.data.audit import boxes, classes, headings, scans, space
from pcdet_lite.data.audit.evidence import Evidence
from pcdet_lite.data.modules.base import DataModule
from pcdet_lite.data.modules.detection import DetectionDataModule
from pcdet_lite.processing.features import filling_notice
from pcdet_lite.structures import Finding, UserError
from pcdet_lite.structures.findings import ranked

log = logging.getLogger(__name__)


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
    """Causes come before their effects, which is also their order within a severity."""
    _ = data.spec  # stops the run if there are no points or no labels
    _require_features(data)
    evidence = Evidence(data)
    use = classes.ClassUse(evidence, of_boxes=isinstance(data, DetectionDataModule))
    if isinstance(data, DetectionDataModule):
        yield from _box_checks(data, evidence, use)
    else:
        yield from space.ground_plane(evidence)
        yield from classes.spellings(use)
        yield from classes.class_zero(use)
        yield from scans.point_labels(evidence)
    yield from scans.duplicate_scans(evidence)
    yield from scans.odd_scans(evidence)
    yield from scans.feature_scales(evidence)
    yield from classes.validation_classes(use)


def _box_checks(data: DetectionDataModule, evidence: Evidence, use: classes.ClassUse) -> Iterator[Finding]:
    causes = [*space.ground_plane(evidence)]
    causes += [*space.labels_apart(evidence)] or [*_convention(data, evidence)]
    yield from causes
    yield from classes.spellings(use)
    _ = data.stats  # stops the run if nothing is left to learn
    if any(cause.severity == "serious" for cause in causes):
        return  # while all boxes are misread, the faults of single ones say nothing
    yield from headings.constant_yaw(evidence)
    yield from headings.mixed_sides(evidence)
    yield from boxes.out_of_range(evidence)
    yield from boxes.faulty_boxes(evidence)
    yield from space.unlabelled_sector(evidence)
    yield from scans.frames_without_boxes(evidence)
    yield from classes.rare_classes(use)


def _convention(data: DetectionDataModule, evidence: Evidence) -> Iterator[Finding]:
    found = data.convention_evidence
    if found is not None and (reading := found.better_reading()) is not None:
        now, better = found.shares[:, [0, reading]].mean(axis=0)
        yield Finding(
            "box_convention",
            "serious",
            f"The boxes seem misread. With {found.overrides[reading]} they hold {better:.0%} of their objects' "
            f"points, and as read now {now:.0%}.",
            "Add that to the command.",
            evidence.labels_at(np.unique(evidence.box_frames)),
        )


def _require_features(data: DataModule) -> None:
    train, val = (set(part.feature_names.tolist()) for part in (data.summary, data.summary_of("val")))
    if notice := filling_notice(sorted(train), data.spec):
        log.warning(f"The training scans have {notice}")
    if data.summary_of("val").point_counts.any() and (missing := set(data.spec.features) & train - val):
        raise UserError(
            f"The training scans have {', '.join(sorted(missing))}, but some validation scans do not.\n"
            "Leave it out of data.features."
        )
