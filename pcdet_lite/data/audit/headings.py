"""Find boxes that point the wrong way: never turned, or with their length across the object."""

from collections.abc import Iterator

import numpy as np

from pcdet_lite.data.audit.evidence import Evidence, count_of, severity_of
from pcdet_lite.data.stats.conventions import count_readings
from pcdet_lite.structures import Finding
from pcdet_lite.structures.geometry import rotate_z
from pcdet_lite.structures.integers import ceil_div

MOST_FRAMES, MOST_BOXES, MOST_POINTS, FEWEST_POINTS = 32, 20, 500, 20  # boxes of a frame, and points of a box
SAME_YAW = 1e-3  # radians
COMMON_SHARE, ALL_SHARE, TURNED_SHARE = 0.2, 0.95, 0.15  # of a class's boxes, twice; and of those that were measured
ANGLES = np.radians(np.arange(-45, 45, 3))
PLAIN_ANGLE, PLAIN_AREA = np.radians(12), 0.7  # an object is plainly turned if that angle leaves this much footprint
BODY_SHARE = 0.2  # points above this share of a box's height are not the ground
OBLONG_CLASS, OBLONG_BOX, CLEAR_GAIN = 1.6, 1.4, 1.2  # ratios of sides, twice; and of points


def constant_yaw(evidence: Evidence) -> Iterator[Finding]:
    """Many boxes share one yaw, up to quarter turns. The points say whether the objects do too."""
    rows, turned, complete = [], dict[int, float](), []
    for name, members in evidence.classes.items():
        steps = np.round(evidence.geometry[members, 6] % (np.pi / 2) / SAME_YAW).astype(int)
        steps %= round(np.pi / 2 / SAME_YAW)
        same = members[steps == np.bincount(steps).argmax()]
        if len(same) < max(2, COMMON_SHARE * len(members)):
            continue
        angles, is_complete = _object_angles(evidence, same), len(same) >= ALL_SHARE * len(members)
        plain = {row: angle for row, angle in angles.items() if angle}
        if len(plain) >= max(2, 0 if is_complete else TURNED_SHARE * len(angles)):
            rows.append(same)
            turned |= plain
            complete.append((name, is_complete))
    if not rows:
        return
    same, names = np.concatenate(rows), ", ".join(name for name, _ in complete)
    yaws = np.unique(evidence.geometry[same, 6].round(3) + 0.0)
    subject = f"{'All ' * all(whole for _, whole in complete)}{len(same):,} boxes of {names}"
    value = f"a yaw of exactly {yaws[0]:g}" if len(yaws) == 1 else "one yaw, up to quarter turns"
    yield Finding(
        "constant_yaw",
        "serious",
        f"{subject} have {value}, but the points show that the objects are turned. The model will learn boxes along "
        "the axes that fit no object, and no heading.",
        "Turn each box with its object. If you want boxes along the axes, add data.augment.rotation=0 "
        "data.augment.object_rotation=0, so that training does not turn them either.",
        evidence.boxes_at(
            np.concatenate([sorted(turned, key=lambda row: -abs(turned[row])), same[~np.isin(same, list(turned))]]),
            lambda row: f"its points are turned by {np.degrees(turned[row]):.0f}°" if row in turned else "",
        ),
    )


def _object_angles(evidence: Evidence, rows: np.ndarray) -> dict[int, float]:
    """For some of these boxes, the turn that wraps their points most tightly, or 0 if that gains little."""
    angles = {}
    for members, xyz in evidence.read_around(rows, MOST_FRAMES):
        for row in members[:: ceil_div(len(members), MOST_BOXES)].tolist():
            box = evidence.geometry[row]
            local = rotate_z(xyz[np.abs(xyz[:, 0] - box[0]) < box[3:5].max()] - box[:3], -box[6])
            body = local[(np.abs(local) <= box[3:6] / 2).all(axis=1) & (local[:, 2] > (BODY_SHARE - 0.5) * box[5]), :2]
            if len(body) >= FEWEST_POINTS:
                views = rotate_z(
                    np.tile(body[:: ceil_div(len(body), MOST_POINTS)], (len(ANGLES), 1, 1)), -ANGLES[:, None]
                )
                # The margin keeps the area of one flat face from vanishing.
                areas = (np.ptp(views, axis=1) + 0.1 * box[3:5].min()).prod(axis=1)
                best = areas.argmin()
                plain = abs(ANGLES[best]) >= PLAIN_ANGLE and areas[best] < PLAIN_AREA * areas[len(ANGLES) // 2]
                angles[row] = ANGLES[best] * plain
    return angles


def mixed_sides(evidence: Evidence) -> Iterator[Finding]:
    """In a class of oblong objects, some boxes are longer than wide and others wider than long."""
    ratios, odd = np.log(evidence.geometry[:, 3] / evidence.geometry[:, 4]), [np.zeros(0, int)]
    for members in evidence.classes.values():
        if np.median(np.abs(ratios[members])) >= np.log(OBLONG_CLASS):
            long, wide = (members[sign * ratios[members] >= np.log(OBLONG_BOX)] for sign in (1, -1))
            if len(long) and len(wide):
                odd.append(long if len(wide) > 3 * len(long) else wide)
    if not len(rows := np.sort(np.concatenate(odd))):
        return
    across = _lie_across(evidence, rows)
    if len(swapped := rows[across]):
        yield Finding(
            "swapped_sides",
            severity_of(len(swapped), len(evidence.listed)),
            f"{count_of(len(swapped), 'box lies across its object', 'boxes lie across their objects')}: the length "
            "and the width seem swapped.",
            "Swap them back in these files.",
            evidence.boxes_at(swapped, evidence.size_of),
        )
    if len(turned := rows[~across]):
        names = [evidence.data.spec.classes[label] for label in np.unique(evidence.labels[turned])]
        advice = "Turn the wide boxes by 90° and swap their sides, so that the length is always the longer side."
        if hasattr(dataset := evidence.data.dataset, "lengthwise"):
            in_files = np.unique(evidence.names[np.isin(evidence.labels, evidence.labels[turned])]).tolist()
            listed = ",".join(dict.fromkeys([*dataset.lengthwise, *in_files]))
            advice = f'To turn the wide boxes by 90°, add "data.lengthwise=[{listed}]".'
        yield Finding(
            "mixed_sides",
            severity_of(len(turned), len(evidence.listed)),
            f"{', '.join(names)} has boxes that are longer than wide, and boxes that are wider than long. One shape "
            "then has two targets, and the usual size is neither. "
            f"{count_of(len(turned), 'box is', 'boxes are')} of the odd kind.",
            advice,
            evidence.boxes_at(turned, evidence.size_of),
        )


def _lie_across(evidence: Evidence, rows: np.ndarray) -> np.ndarray:
    """[rows] whether swapping its sides gains a box points. A box that cannot tell follows the most that can."""
    votes = np.zeros(len(evidence.geometry), int)
    for members, xyz in evidence.read_around(rows, MOST_FRAMES):
        for row in members[:: ceil_div(len(members), MOST_BOXES)]:
            box = evidence.geometry[row]
            kept, swapped = count_readings(xyz, np.stack([box, box[[0, 1, 2, 4, 3, 5, 6]]]))
            if max(kept, swapped) >= FEWEST_POINTS:
                votes[row] = int(swapped > CLEAR_GAIN * kept) - int(kept > CLEAR_GAIN * swapped)
    # Beside a hedge or a wall, a sound box gains by the swap too. So a clear majority overrules single boxes.
    majority = votes.sum() / max(np.count_nonzero(votes), 1)
    return np.where((votes[rows] == 0) | (abs(majority) > 0.6), majority >= 0, votes[rows] > 0)
