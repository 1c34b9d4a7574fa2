"""Find scans and labels that do not share their axes, unit or origin, and scans whose z does not point up."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pcdet_lite.data.audit.evidence import GROUND_FILL, Evidence, number
from pcdet_lite.data.stats.auto_space import MISSING_OBJECTS, distinct_places
from pcdet_lite.data.stats.label_fit import box_contents
from pcdet_lite.structures import Finding
from pcdet_lite.structures.geometry import in_range, wrap_angle

MOST_FRAMES, FEWEST_POINTS, FEWEST_BOXES = 12, 100, 3
DOUBTFUL_SHARE, FITTING_SHARE, CLEAR_GAIN = 0.3, 0.75, 0.2  # of the boxes: vacant, filled, and filled in addition
FLAT, VERY_FLAT = 0.3, 0.15  # a scene's thickness, as a share of its lesser width
TILTED, UPRIGHT = 12, 60  # degrees
LOPSIDED = 3.0  # from the median, the points reach this much farther to one side: the other is the ground
OVERSIZED = 3.0  # a usual box's length, in scan widths
BLIND_SHARE = 0.2  # of the points in range
UNITS = {
    1000: ("millimetres", "metres"),
    100: ("centimetres", "metres"),
    10: ("millimetres", "centimetres"),
    1 / 0.0254: ("inches", "metres"),
    1 / 0.3048: ("feet", "metres"),
}


class Remedy(NamedTuple):
    """A linear map from the labels' space to the scans'."""

    kind: str
    cause: str
    advice: str
    matrix: np.ndarray  # [3, 3]; row i is the image of axis i


def _remedies() -> Iterator[Remedy]:
    for factor, (small, large) in UNITS.items():
        cause = "The {}' numbers are " + f"{factor:,.4g} times the {{}}', as {small} are to {large}."
        advice = f"the labels' centres and sizes by {factor:.6g}, or convert the scans."
        yield Remedy("unit_mismatch", cause.format("scans", "labels"), f"Multiply {advice}", np.eye(3) * factor)
        yield Remedy("unit_mismatch", cause.format("labels", "scans"), f"Divide {advice}", np.eye(3) / factor)
    for axes in ("x -y z", "-x y z", "-x -y z", "y x z", "-y x z", "y -x z", "x -z y", "x z y", "x z -y", "z -x -y"):
        columns = [np.eye(3)["xyz".index(axis[-1])] * (-1 if "-" in axis else 1) for axis in axes.split()]
        advice = f"In the labels, replace (x, y, z) by ({', '.join(axes.split())}), and change the yaw to match."
        yield Remedy("axes_mismatch", "The labels have other axes than the scans.", advice, np.column_stack(columns))


def _mapped(boxes: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    heading = np.column_stack([np.cos(boxes[:, 6]), np.sin(boxes[:, 6])]) @ matrix[:2, :2]
    yaw = np.arctan2(heading[:, 1], heading[:, 0]) if matrix[2, 2] else boxes[:, 6]
    return np.column_stack([boxes[:, :3] @ matrix, boxes[:, 3:6] * np.abs(matrix).max(), yaw])


def labels_apart(evidence: Evidence) -> Iterator[Finding]:
    """Where many boxes are vacant, try the usual mistakes on a few frames, and name the one that fills them."""
    rows, widths = evidence.listed, evidence.of_frames("widths")
    if not len(rows) or not widths.any():
        return
    length, width = np.median(evidence.geometry[rows, 3:6].max(axis=1)), np.median(widths[widths > 0])
    oversized = length > OVERSIZED * width
    if evidence.vacant[rows].mean() < DOUBTFUL_SHARE and not oversized:
        return
    remedies, filled, frames = list(_remedies()), [], []
    for members, xyz in evidence.read_around(rows, MOST_FRAMES):
        readings = [_mapped(evidence.geometry[members], remedy.matrix) for remedy in remedies]
        filled.append([_is_filled(xyz.astype(np.float64), boxes, width) for boxes in readings])
        frames.append(members)
    shares, tried = np.concatenate(filled, axis=1).mean(axis=1), np.concatenate(frames)
    best, now = remedies[shares.argmax()], 0.0 if oversized else 1 - evidence.vacant[tried].mean()
    places = evidence.labels_at(np.unique(evidence.box_frames[rows]))
    offset = np.median(evidence.of_frames("centres")[evidence.box_frames[rows]] - evidence.geometry[rows, :3], axis=0)
    if shares.max() >= max(FITTING_SHARE, now + CLEAR_GAIN) and (best.kind != "axes_mismatch" or len(tried) > 5):
        message = f"{best.cause} Corrected, {shares.max():.0%} of the boxes hold an object, and now {now:.0%}."
        yield Finding(best.kind, "serious", message, best.advice, places)
    elif oversized:
        message = f"A usual box is {number(length)} long, but a usual scan only {number(width)} across."
        yield Finding("unit_mismatch", "serious", message, "Give the boxes' sizes in the scans' unit.", places)
    elif np.abs(offset).max() > OVERSIZED * width:
        message = f"The boxes lie about ({'; '.join(map(number, -offset))}) away from their scans."
        yield Finding("origin_mismatch", "serious", message, "Give the labels the scans' origin and unit.", places)


def _is_filled(xyz: np.ndarray, boxes: np.ndarray, width: float) -> np.ndarray:
    """[M] whether each box holds more than ground, without being so large that it cannot miss."""
    return (box_contents(xyz, boxes)["box_fill"] >= GROUND_FILL) & (boxes[:, 3:6].max(axis=1) < OVERSIZED * width)


def ground_plane(evidence: Evidence) -> Iterator[Finding]:
    """A scene is thinnest across its ground."""
    points = evidence.data.summary.points(recentred=True)
    if len(points) < FEWEST_POINTS:
        return
    distances = np.linalg.norm(points - np.median(points, axis=0), axis=1)
    points = points[distances <= np.percentile(distances, 95)]
    variances, axes = np.linalg.eigh(np.cov(points.T))
    if not variances[1] > 0 or (thickness := np.sqrt(max(variances[0], 0) / variances[1])) > FLAT:
        return
    low, middle, high = np.percentile(points @ axes[:, 0], [2, 50, 98])
    up = axes[:, 0] if high - middle >= middle - low else -axes[:, 0]
    tilt, boxes = np.degrees(np.arccos(abs(up[2]))), evidence.listed[~evidence.vacant[evidence.listed]]
    centres = evidence.geometry[boxes, :3] - evidence.of_frames("centres")[evidence.box_frames[boxes]]
    is_lopsided = max(high - middle, middle - low) > LOPSIDED * min(high - middle, middle - low)
    stand_on_it = len(boxes) >= FEWEST_BOXES and np.mean(centres @ up > np.median(points @ up)) > FITTING_SHARE
    if tilt > UPRIGHT:
        # Objects that differ less in z than along the thin axis stand on a floor: the scene is a corridor.
        if len(boxes) < FEWEST_BOXES or centres[:, 2].std() > (centres @ up).std():
            yield _on_its_side(up)
    elif tilt > TILTED and thickness < VERY_FLAT and not evidence.data.spec.recentre:
        message = f"The ground is tilted by about {tilt:.0f}°, but boxes and augmentations turn about z alone."
        yield Finding("tilted_ground", "warning", message, "If the sensor was tilted, level the scans and the labels.")
    elif up[2] < 0 and is_lopsided and stand_on_it:
        message = "The objects hang below the ground, so z seems to point down."
        advice = "In the scans and the labels, replace (x, y, z) by (x, -y, -z), and negate the yaw."
        yield Finding("up_axis", "serious", message, advice)


def _on_its_side(up: np.ndarray) -> Finding:
    axis = int(np.abs(up).argmax())
    name = "-" * bool(up[axis] < 0) + "xy"[axis]
    turned = {"y": "x, -z, y", "-y": "x, z, -y", "x": "y, z, x", "-x": "z, y, -x"}[name]
    return Finding(
        "up_axis",
        "serious",
        f"The ground lies in {'yx'[axis]}–z, so {name} seems to point up. The models need z up.",
        f"Unless the scans show a wall, replace (x, y, z) by ({turned}) in the scans and the labels.",
    )


def unlabelled_sector(evidence: Evidence) -> Iterator[Finding]:
    """The widest sector around the sensor that holds no box."""
    summary, spec = evidence.data.summary, evidence.data.spec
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
