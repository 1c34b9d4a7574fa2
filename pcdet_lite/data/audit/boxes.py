"""Find single boxes that are wrong: placeholders, repeats, odd sizes, and boxes that miss their objects."""

from collections.abc import Callable, Iterator

import numpy as np

from pcdet_lite.data.audit.evidence import Evidence, count_of, severity_of, sizes, spread_of
from pcdet_lite.structures import Finding
from pcdet_lite.structures.geometry import in_range, rotate_z

FEWEST_SIZES, ENOUGH_SIZES = 5, 12  # distinct sizes of a class: to name gross outliers, and to name all
SIZE_FACTOR, GROSS_FACTOR, SIZE_SPREADS = 1.75, 3.0, 5.0
SAME_PLACE, SAME_SIZE, MOST_NEIGHBORS = 0.25, 1.5, 50  # a share of each side, a factor, and boxes compared with each
GROUND_POINTS = 20  # fewer may be all that the sensor saw of a hidden object
RARE_SHARE = 0.25  # what more of a class's boxes do is usual for it, as signs hang and pallets are stacked
MISFIT_SHARE, MISFIT_CHANCE = 0.6, 0.05  # of a frame's boxes; and that any sound frame has as many vacant ones
LOST_SHARE = 0.3  # of the objects, to one filter

# Takes the rows that no earlier check has named. Returns those that it names, and its finding.
Check = Callable[[Evidence, np.ndarray], tuple[np.ndarray, Finding]]


def faulty_boxes(evidence: Evidence) -> Iterator[Finding]:
    """Each box is named once, by the first check that it fails."""
    rows = evidence.listed
    checks: tuple[Check, ...] = _placeholders, _repeats, _odd_sizes, _misfit_frames, _floating, _on_ground, _empty
    for check in checks:
        if len(rows):
            named, finding = check(evidence, rows)
            rows = rows[~np.isin(rows, named)]
            if len(named):
                yield finding


def out_of_range(evidence: Evidence) -> Iterator[Finding]:
    """Of the training split, whose boxes come first."""
    filters = evidence.data.box_filters  # type: ignore[attr-defined]
    if len(rows := np.flatnonzero(filters.listed & ~filters.in_range)):
        places, kept = evidence.boxes_at(rows, evidence.centre_of), filters.in_range.sum() / filters.listed.sum()
        advice = "Widen it, or set it to auto."
        if evidence.data.settings.point_range == "auto":
            advice = "If they are where they should be, and matter, set a wider one."
        if kept < 1 - LOST_SHARE:
            message = f"data.point_range keeps only {kept:.0%} of the objects."
            yield Finding("out_of_range", "serious", message, advice, places)
        else:
            message = f"{count_of(len(rows), 'training box lies', 'training boxes lie')} outside data.point_range."
            yield Finding("out_of_range", "note", message, advice, places)


def _placeholders(evidence: Evidence, rows: np.ndarray) -> tuple[np.ndarray, Finding]:
    """A centre of whole numbers, where measured ones have fractions, on a box with something else amiss."""
    boxes = evidence.geometry[rows]
    whole = (boxes[:, :3] == boxes[:, :3].round()).all(axis=1)
    amiss = evidence.vacant[rows] | (boxes[:, 3:6] == 1).all(axis=1) | (np.abs(boxes[:, :3]) <= 1).all(axis=1)
    named = rows[whole & amiss & ((boxes[:, :3] == boxes[:, :3].round()).mean() < 0.5)]
    return named, Finding(
        "placeholder_boxes",
        severity_of(len(named), len(rows)),
        f"{count_of(len(named), 'box looks like a placeholder', 'boxes look like placeholders')}, never moved onto an "
        "object.",
        "Move each onto its object, or delete it.",
        evidence.boxes_at(named, lambda row: f"{evidence.size_of(row)} {evidence.centre_of(row)}"),
    )


def _repeats(evidence: Evidence, rows: np.ndarray) -> tuple[np.ndarray, Finding]:
    """Sorted along a slanting line, which no row of parked cars follows, a box lies a few places from its repeat."""
    along = rotate_z(evidence.geometry[rows, :2], 1.0)[:, 0]
    order = np.lexsort((along, evidence.box_frames[rows]))
    rows, along, original = rows[order], along[order], dict[int, int]()
    frames, reach = evidence.box_frames[rows], SAME_PLACE * np.hypot(*evidence.geometry[rows, 3:5].T)
    near = np.arange(len(rows))
    for step in range(1, MOST_NEIGHBORS):
        near = near[near + step < len(rows)]
        near = near[(frames[near + step] == frames[near]) & (along[near + step] - along[near] <= reach[near])]
        pairs = np.sort(np.column_stack([rows[near], rows[near + step]]), axis=1)
        original |= {second: first for first, second in pairs[_alike(*evidence.geometry[pairs.T])].tolist()}
    named = np.array(sorted(original), int)
    firsts = dict(
        zip(named.tolist(), evidence.boxes_at(np.array([original[row] for row in named], np.int64)), strict=True)
    )
    return named, Finding(
        "duplicate_boxes",
        severity_of(len(named), len(rows)),
        f"{count_of(len(named), 'box lies', 'boxes lie')} on another of about the same size, so an object is labelled "
        "twice.",
        "Delete one of each pair: no model can find both.",
        evidence.boxes_at(named, lambda row: f"on box {firsts[row].box} ({firsts[row].class_name})"),
    )


def _alike(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """[P] whether two `[P, 7]` boxes have about one centre and one size."""
    offsets = rotate_z(second[:, :3] - first[:, :3], -first[:, 6])
    close = (np.abs(offsets) <= SAME_PLACE * first[:, 3:6]).all(axis=1)
    return close & (np.abs(_log_sizes(first) - _log_sizes(second)) <= np.log(SAME_SIZE)).all(axis=1)


def _odd_sizes(evidence: Evidence, rows: np.ndarray) -> tuple[np.ndarray, Finding]:
    logs, excess, usual, limits = _log_sizes(evidence.geometry), np.zeros(len(evidence.geometry)), {}, {}
    for name, members in evidence.classes.items():
        # A tracked object keeps its size, and must not count once for each frame.
        distinct = logs[members[np.unique(evidence.geometry[members, 3:6].prod(axis=1), return_index=True)[1]]]
        if len(distinct) < FEWEST_SIZES and len(members) >= ENOUGH_SIZES:
            distinct = logs[members]
        if len(distinct) >= FEWEST_SIZES:
            least = SIZE_FACTOR if len(distinct) >= ENOUGH_SIZES else GROSS_FACTOR
            usual[name] = np.median(distinct, axis=0)
            limits[name] = np.maximum(SIZE_SPREADS * spread_of(distinct), np.log(least))
            excess[members] = (np.abs(logs[members] - usual[name]) / limits[name]).max(axis=1)

    def detail(row: int) -> str:
        text = (
            f"{evidence.size_of(row)}, against {sizes(np.exp(usual[evidence.data.spec.classes[evidence.labels[row]]]))}"
        )
        distances = {name: np.abs(logs[row] - size).max() for name, size in usual.items()}
        nearest = min(distances, key=distances.__getitem__)
        return f"{text}; the size of {nearest}" if distances[nearest] < np.log(SAME_SIZE) else text

    named = rows[excess[rows] > 1]
    return named, Finding(
        "odd_sizes",
        severity_of(len(named), len(rows)),
        f"{count_of(len(named), 'box is', 'boxes are')} far from the usual size of the class.",
        "Check the class, the unit and the order of length, width and height.",
        evidence.boxes_at(named[np.argsort(-excess[named], kind="stable")], detail),
    )


def _log_sizes(boxes: np.ndarray) -> np.ndarray:
    """[M, 3] of the longer side, the shorter side and the height."""
    length, width, height = boxes[:, 3:6].T
    return np.log(np.column_stack([np.maximum(length, width), np.minimum(length, width), height]))


def _misfit_frames(evidence: Evidence, rows: np.ndarray) -> tuple[np.ndarray, Finding]:
    """Frames with more vacant boxes than the other frames' rate explains, by the Chernoff bound."""
    frames, vacant = evidence.box_frames[rows], evidence.vacant[rows]
    totals, misses = (np.bincount(part, minlength=len(evidence.frames)) for part in (frames, frames[vacant]))
    shares = (misses / totals.clip(min=1)).clip(1e-9, 1 - 1e-9)
    suspect = (shares >= MISFIT_SHARE) & (misses >= 2)
    rate = (misses[~suspect].sum() + 1) / (totals[~suspect].sum() + 2)
    surprise = totals * (shares * np.log(shares / rate) + (1 - shares) * np.log((1 - shares) / (1 - rate)))
    misfits = np.flatnonzero(suspect & (shares > rate) & (surprise > np.log((totals > 0).sum() / MISFIT_CHANCE)))
    return rows[vacant & np.isin(frames, misfits)], Finding(
        "labels_miss_scan",
        severity_of(len(misfits), int((totals > 0).sum())),
        f"In {count_of(len(misfits), 'frame', 'frames')}, most boxes hold no point or only ground.",
        "Check that each label file belongs to its scan, and has the same axes and unit.",
        evidence.labels_at(misfits, lambda frame: f"{misses[frame]} of {totals[frame]} boxes"),
    )


def _floating(evidence: Evidence, rows: np.ndarray) -> tuple[np.ndarray, Finding]:
    inside, below = evidence.of_boxes("box_point_counts"), evidence.of_boxes("box_points_below")
    floats = _where_rare(evidence, (below >= GROUND_POINTS) & (below > inside))
    named = rows[floats[rows]]
    return named, Finding(
        "floating_boxes",
        severity_of(len(named), len(rows)),
        f"{count_of(len(named), 'box floats', 'boxes float')} above more points than are inside.",
        "Check the z of each.",
        evidence.boxes_at(named, lambda row: f"{inside[row]:,} points inside, {below[row]:,} below"),
    )


def _on_ground(evidence: Evidence, rows: np.ndarray) -> tuple[np.ndarray, Finding]:
    flat = _where_rare(evidence, evidence.vacant & (evidence.of_boxes("box_point_counts") >= GROUND_POINTS))
    named = rows[flat[rows]]
    return named, Finding(
        "boxes_on_bare_ground",
        severity_of(len(named), len(rows)),
        f"{count_of(len(named), 'box holds', 'boxes hold')} only ground, which would be learned as an object.",
        "Move each onto its object, or delete it.",
        evidence.boxes_at(named, evidence.centre_of),
    )


def _where_rare(evidence: Evidence, mask: np.ndarray) -> np.ndarray:
    for members in evidence.classes.values():
        mask[members] &= mask[members].mean() <= RARE_SHARE
    return mask


def _empty(evidence: Evidence, rows: np.ndarray) -> tuple[np.ndarray, Finding]:
    """A few are usual: a label drawn on a photograph, or carried along a track, may be hidden from the lidar."""
    spec = evidence.data.spec
    centres = evidence.geometry[rows, :2] - spec.recentre * evidence.of_frames("centres")[evidence.box_frames[rows], :2]
    rows = rows[in_range(centres, spec.point_range)]
    named = rows[evidence.of_boxes("box_point_counts")[rows] == 0]
    places = evidence.boxes_at(named, evidence.centre_of)
    if len(named) > LOST_SHARE * len(rows):
        message = f"{len(named) / len(rows):.0%} of the boxes hold no point."
        advice = "Check that each label file belongs to its scan, and has the same axes and unit."
        return named, Finding("empty_boxes", "serious", message, advice, places)
    message = f"{count_of(len(named), 'box holds no point, and is', 'boxes hold no point, and are')} left out."
    return named, Finding("empty_boxes", "note", message, "Unless the object is hidden, correct the label.", places)
