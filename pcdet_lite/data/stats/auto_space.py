"""Choose where the model looks, and at what scale: the origin, the range, the ground and the unit of length."""

from collections.abc import Callable

import numpy as np

from pcdet_lite.data.stats.summary import SplitSummary
from pcdet_lite.io.points.cloud import MAP_COORDINATE
from pcdet_lite.structures import Choice, UserError

RANGE_MARGIN = 0.05
MISSING_OBJECTS, MISSING_SHARE = 15, 0.1  # a part this full of points, where this many objects would be, is unlabelled
STREET_SIZES = (1.0, 8.0)  # the longest sides, in metres, that the models' constants suit
CAR_LENGTH, STREET_WIDTH = 4.0, 100.0
SMALLEST_SCENE, ROOM_WIDTH = 2.0, 6.0
SYMMETRY = 0.6  # a mirrored scene must keep this share of the range's reach


def rounded(value: float) -> float:
    return float(f"{value:.4g}")


def choose_recentre(summary: SplitSummary) -> Choice:
    filled = summary.point_counts > 0
    centres, width, height = summary.centres[filled], summary.widths[filled].max(), np.median(summary.heights[filled])
    if (distance := np.hypot(*centres[:, :2].T).max()) > width / 2:
        return Choice(
            True, f"clouds {rounded(width):,g} across lie up to {distance:,.0f} from the origin, so it is no sensor"
        )
    if (rise := np.ptp(np.percentile(centres[:, 2], [5, 95]))) > max(height, 0.05 * width):
        return Choice(True, f"the ground's height differs by {rounded(rise):,g} from cloud to cloud")
    return Choice(False, "the clouds lie around the origin")


def refuse_map_coordinates(summary: SplitSummary) -> None:
    """Without recentring, float32 would round them, and turning about the origin would leave no point in range."""
    distances = np.abs(summary.centres[:, :2]).max(axis=1)
    if (far := distances[(distances >= MAP_COORDINATE) & (distances > 10 * summary.widths)]).size:
        raise UserError(
            f"The scans lie {far.max():,.0f} from the origin, as map coordinates do, but data.recentre is false.\n"
            "Set data.recentre=true, and leave data.point_range at auto or give it around a scan's own centre."
        )


def choose_ground_height(summary: SplitSummary, recentre: bool) -> Choice:
    if recentre:
        return Choice(0.0, "recentring puts each cloud's ground at 0")
    filled = summary.point_counts > 0
    ground = _snapped(np.median(summary.centres[filled, 2]), summary.heights[filled].max() / 10, np.round)
    return Choice(float(ground), "a tenth of a usual cloud's points lie lower")


def choose_length_scale(summary: SplitSummary, boxes: np.ndarray) -> Choice:
    width = np.median(summary.widths[summary.point_counts > 0])
    if not boxes.any():
        if 0 < width < SMALLEST_SCENE:  # augmenting by centimetres would wipe it out
            return Choice(rounded(width / ROOM_WIDTH), f"scenes are {width:.3g} across, so they grow to a room's size")
        return Choice(1.0, "no boxes to measure")
    size = np.median(summary.box_geometry[boxes, 3:6].max(axis=1))
    if STREET_SIZES[0] <= size <= STREET_SIZES[1]:
        return Choice(1.0, f"objects are about {size:.3g} long, which the models' radii are made for")
    # Small objects in a wide scene are magnified only until the scene is as wide as a street.
    scale = max(size / CAR_LENGTH, min(width / STREET_WIDTH, 1.0) * (size < STREET_SIZES[0]))
    return Choice(
        rounded(scale), f"objects are about {rounded(size):,g} long; the models' radii, made for cars, scale by this"
    )


def choose_point_range(summary: SplitSummary, recentre: bool, boxes: np.ndarray, percentile: float) -> Choice:
    points, boxes = summary.points(recentre), boxes & (summary.box_point_counts > 0)
    low, high = np.percentile(points, [percentile, 100 - percentile], axis=0)
    reason = f"holds {100 - 2 * percentile:g}% of the points along each axis"
    if boxes.any():
        centres, sizes = summary.box_centres(recentre)[boxes], summary.box_geometry[boxes, 3:6]
        reach = np.column_stack([sizes[:, :2].max(axis=1)] * 2 + [sizes[:, 2]]) / 2
        low = np.minimum(low, np.percentile(centres - reach, percentile, axis=0))
        high = np.maximum(high, np.percentile(centres + reach, 100 - percentile, axis=0))
        reason = reason.replace("points", "points and objects")
    margin = RANGE_MARGIN * np.maximum(high - low, 0.02 * (high - low).max() or 1.0)
    bounds = np.concatenate([low - margin, high + margin])
    if boxes.any():
        labelled, unlabelled = _labelled_space(points, centres, reach)
        bounds = np.where(unlabelled, labelled, bounds)
        if unlabelled.any():
            sides = ", ".join(np.array(["-x", "-y", "-z", "+x", "+y", "+z"])[unlabelled])
            reason += f", but towards {sides} it ends with the labels: nothing beyond them seems labelled"
    steps = (bounds[3:] - bounds[:3]) / 30
    low, high = _snapped(bounds[:3], steps, np.floor), _snapped(bounds[3:], steps, np.ceil)
    return Choice([*low.tolist(), *high.tolist()], reason)


def choose_flip(point_range: tuple[float, ...], axis: int) -> Choice:
    low, high = point_range[axis::3]
    if min(-low, high) >= SYMMETRY * max(-low, high):
        return Choice(0.5, f"the range lies evenly around {'xy'[axis]} = 0")
    return Choice(0.0, "a mirrored scene would leave the range")


def distinct_places(centres: np.ndarray, size: float) -> int:
    """A parked car is one piece of evidence, however many frames show it."""
    return len(np.unique(np.floor(centres[:, :2] / size), axis=0))


def _labelled_space(points: np.ndarray, centres: np.ndarray, reach: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[6] bounds around all the objects, and [6] whether chance cannot explain that none lies beyond one.

    Full scans are often labelled in a camera's view alone. Objects in the rest must not be learned as background.
    """
    low, high = (centres - reach).min(axis=0), (centres + reach).max(axis=0)
    margin = np.median(reach, axis=0) * (1, 1, 2)
    low, high = low - margin, high + margin
    beyond = np.concatenate([(points < low).mean(axis=0), (points > high).mean(axis=0)])
    expected = beyond * distinct_places(centres, 2 * np.median(reach[:, 0]))
    return np.concatenate([low, high]), (beyond >= MISSING_SHARE) & (expected >= MISSING_OBJECTS)


def _snapped(values: np.ndarray, most: np.ndarray | float, snap: Callable) -> np.ndarray:
    """At multiples of the largest power of ten that is at most `most`."""
    step = 10.0 ** np.floor(np.log10(np.where(np.greater(most, 0), most, 1.0)))
    return np.round(snap(values / step) * step, 9) + 0.0
