"""Find frames that are wrong as a whole: copies, scans unlike the rest, and point labels that miss their points."""

from collections.abc import Iterator

import numpy as np

from pcdet_lite.data.audit.evidence import Evidence, count_of, number, severity_of, spread_of
from pcdet_lite.structures import Finding

FEWEST_FRAMES = 5  # that say what a usual scan is
COUNT_FACTOR, WIDTH_FACTOR, SPREADS = 8.0, 20.0, 6.0
LEVEL_RATIO = 50  # between two frames' features: one is in 0 to 1, say, and the other in 0 to 255
CHANCE_COHERENCE = 0.08
BUSY_FRAME = 3  # boxes in a usual frame, beside which one with none stands out


def duplicate_scans(evidence: Evidence) -> Iterator[Finding]:
    keys = np.column_stack([evidence.of_frames(name) for name in ("point_counts", "checksums", "centres", "widths")])
    _, firsts, group_of, sizes = np.unique(keys, axis=0, return_index=True, return_inverse=True, return_counts=True)
    groups: dict[int, list[int]] = {}
    for frame in np.flatnonzero((sizes[group_of] > 1) & (keys[:, 0] > 0)).tolist():
        groups.setdefault(firsts[group_of[frame]], []).append(frame)
    label_counts, labels = evidence.of_frames("label_counts"), {}
    for frame in (frame for group in groups.values() for frame in group):
        rows = slice(*np.searchsorted(evidence.box_frames, [frame, frame + 1]))
        boxes = sorted(zip(evidence.names[rows].tolist(), evidence.geometry[rows].round(3).tolist(), strict=True))
        labels[frame] = boxes, label_counts[frame].tolist()

    def detail(frame: int) -> str:
        group = groups[firsts[group_of[frame]]]
        other = group[-1] if frame == group[0] else group[0]
        split = f" ({'training' if evidence.is_train[other] else 'validation'})"
        agreement = "the same" if labels[frame] == labels[other] else "other"
        return f"equals {evidence.frames[other]}{split}, with {agreement} labels"

    leaks = [group for group in groups.values() if evidence.is_train[group[0]] != evidence.is_train[group[-1]]]
    if leaks:
        frames = np.concatenate(leaks)
        yield Finding(
            "validation_leak",
            "serious",
            f"{count_of(int((~evidence.is_train[frames]).sum()), 'validation scan is', 'validation scans are')} also "
            "trained on, under another name. The scores will flatter the model.",
            "Keep one copy of each scan.",
            evidence.scans_at(frames, detail),
        )
    if copies := [group for group in groups.values() if evidence.is_train[group[0]] == evidence.is_train[group[-1]]]:
        differs = [any(labels[frame] != labels[group[0]] for frame in group) for group in copies]
        frames = np.concatenate([copies[index] for index in np.argsort(np.logical_not(differs), kind="stable")])
        yield Finding(
            "duplicate_scans",
            severity_of(sum(differs), len(evidence.frames)),
            f"{count_of(len(copies), 'scan is', 'scans are')} there more than once, point for point"
            + (f", and {sum(differs):,} of them with different labels." if any(differs) else "."),
            "Keep one copy of each. Where the labels differ, one may belong to a scan that was lost.",
            evidence.scans_at(frames, detail),
        )


def odd_scans(evidence: Evidence) -> Iterator[Finding]:
    counts, widths = evidence.of_frames("point_counts"), evidence.of_frames("widths")
    sparse = (counts == 0) | (_deviations(counts, COUNT_FACTOR) < -1)
    if len(frames := np.flatnonzero(sparse)):
        yield Finding(
            "sparse_scans",
            "warning",
            f"{count_of(len(frames), 'scan holds', 'scans hold')} few points or none, where "
            f"{np.median(counts[~sparse]):,.0f} are usual.",
            "If the file was cut short, export it again or take it out.",
            evidence.scans_at(frames, lambda frame: count_of(counts[frame], "point", "points")),
        )
    if len(frames := np.flatnonzero((np.abs(_deviations(widths, WIDTH_FACTOR)) > 1) & ~sparse)):
        yield Finding(
            "scan_units",
            "serious",
            f"{count_of(len(frames), 'scan is', 'scans are')} far from the usual {number(np.median(widths))} across.",
            "Bring all scans to one unit, and check that these files have the columns of the others.",
            evidence.scans_at(frames, lambda frame: f"{number(widths[frame])} across"),
        )


def _deviations(values: np.ndarray, least_factor: float) -> np.ndarray:
    """[F] beyond ±1 for an outlier: a value that differs from the median by this factor, and by more than is usual."""
    deviations, known = np.zeros(len(values)), values > 0
    if known.sum() >= FEWEST_FRAMES:
        logs = np.log(values[known])
        deviations[known] = (logs - np.median(logs)) / max(SPREADS * spread_of(logs), np.log(least_factor))
    return deviations


def feature_scales(evidence: Evidence) -> Iterator[Finding]:
    for name in evidence.data.spec.features:
        yield from _feature_scale(evidence, name)


def _feature_scale(evidence: Evidence, name: str) -> Iterator[Finding]:
    levels = evidence.feature_levels(name)
    lowest, highest = np.where(levels > 0, levels, np.inf).argmin(), levels.argmax()
    if levels[highest] > LEVEL_RATIO * levels[lowest] > 0:
        high = levels > np.sqrt(levels[lowest] * levels[highest])
        fewer = min(np.flatnonzero(high), np.flatnonzero(~high & (levels > 0)), key=len)
        yield Finding(
            "feature_scales",
            "serious",
            f"{name} reaches {levels[lowest]:.4g} in frame {evidence.frames[lowest]}, but {levels[highest]:.4g} "
            f"in frame {evidence.frames[highest]}.",
            "Bring all scans to one scale, or leave it out of data.features.",
            evidence.scans_at(fewer, lambda frame: f"reaches {levels[frame]:.4g}"),
        )


def frames_without_boxes(evidence: Evidence) -> Iterator[Finding]:
    counts, labelled = np.bincount(evidence.box_frames, minlength=len(evidence.frames)), evidence.of_frames("has_boxes")
    if len(frames := np.flatnonzero(labelled & (counts == 0))) and counts.any():
        usual = np.median(counts[counts > 0])
        if usual >= BUSY_FRAME:
            yield Finding(
                "frames_without_boxes",
                "note",
                f"{count_of(len(frames), 'frame is', 'frames are')} labelled as empty, "
                f"where {usual:.0f} boxes are usual.",
                "All that they show counts as background. Take out any that you did not get to.",
                evidence.labels_at(frames),
            )


def point_labels(evidence: Evidence) -> Iterator[Finding]:
    labelled = evidence.of_frames("has_point_labels")
    if len(frames := np.flatnonzero(evidence.of_frames("label_coherence") < CHANCE_COHERENCE)):
        yield Finding(
            "scattered_labels",
            severity_of(len(frames), int(labelled.sum())),
            f"In {count_of(len(frames), 'frame', 'frames')}, points that lie together agree in class only by chance.",
            "Check that the labels are in the order of the scan's points, and that they are classes.",
            evidence.labels_at(frames),
        )
    learned = evidence.data.selection.labels(evidence.data.dataset.point_classes) >= 0
    kinds = (evidence.of_frames("label_counts")[:, learned] > 0).sum(axis=1)
    if np.median(kinds[labelled]) > 2 and len(frames := np.flatnonzero(labelled & (kinds <= 1))):
        yield Finding(
            "uniform_labels",
            "warning",
            f"{count_of(len(frames), 'frame has', 'frames have')} one class or none, where "
            f"{np.median(kinds[labelled]):.0f} are usual.",
            "Take out any that were never labelled.",
            evidence.labels_at(frames),
        )
