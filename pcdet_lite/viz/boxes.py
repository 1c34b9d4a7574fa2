"""A scan and its boxes, from above and from the side."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import LinearSegmentedColormap, to_rgba
from matplotlib.lines import Line2D

from pcdet_lite.metrics.box_matches import NONE, match_boxes
from pcdet_lite.structures import Boxes, Detections, Scene
from pcdet_lite.structures.geometry import box_corners, in_range
from pcdet_lite.viz.canvas import BACKGROUND, DPI, add_legend, canvas, fit_view, plot_points, save, shown_points

TRUE, IGNORED, MISSED, FALSE = "#ffffff", "#8b949e", "#f5f543", "#ef4444"
CLASS_COLOURS = ("#ffb020", "#ff5c8a", "#4ade80", "#c084fc", "#ff7a45", "#f0abfc", "#2dd4bf", "#bef264")
HEIGHT_COLOURS = LinearSegmentedColormap.from_list("height", ["#2c4468", "#3b82c4", "#5cc8e8", "#d5f6ff"], N=12)

MAX_CAPTIONS = 40
CAPTION_SIZE = 6.5  # points


class Group(NamedTuple):
    """Boxes that are drawn alike, and share an entry in the key."""

    label: str
    boxes: np.ndarray  # [M, 7]
    colour: str
    width: float = 0.8
    style: Literal["solid", "dashed", "dotted"] = "solid"
    fill: float = 0.0
    marker: str = ""  # at the centre, so that colour alone need not tell it
    is_area: bool = False  # it has no heading and no height


def draw_boxes(
    path: Path,
    scene: Scene,
    detections: Detections | None = None,
    *,
    extent: Sequence[float] | None = None,
    min_score: float = 0.3,
    chips: Mapping[str, np.ndarray] | None = None,
    point_range: Sequence[float] | None = None,
) -> None:
    """Write a PNG of the points, coloured by height, with the labels and the hits, misses and false boxes.

    `detections`, `extent` and `point_range` (each xyz min, xyz max) and `chips` (boxes by kind) are in the frame of
    `scene.xyz`. The axes add `scene.origin`.
    """
    shown = None if detections is None else detections[detections.scores >= min_score]
    groups = [
        Group(kind, boxes, _colour(i), 0.7, is_area=True) for i, (kind, boxes) in enumerate((chips or {}).items())
    ]
    if point_range is not None:
        low, high = np.reshape(point_range, (2, 3))
        area = np.concatenate([(low + high) / 2, high - low, [0]])[None]
        groups.append(Group("data.point_range", area, IGNORED, style="dotted", is_area=True))
    groups = [group for group in [*groups, *_object_groups(scene.boxes, shown)] if len(group.boxes)]
    objects = np.concatenate([np.zeros((0, 7)), *(group.boxes for group in groups if not group.is_area)])
    xyz = scene.xyz[shown_points(scene.xyz)]
    low, high = (
        fit_view(xyz, objects) if extent is None else (np.array(extent[:2], float), np.array(extent[3:5], float))
    )
    bottom, top = _heights(xyz, objects[in_range(objects[:, :2], (*low, 0, *high, 0))]) + scene.origin[2]

    title = scene.frame_id if shown is None else f"{scene.frame_id}, scores from {min_score:.2g}"
    figure, (above, side) = canvas(low + scene.origin[:2], high + scene.origin[:2], [title], (bottom, top))
    _draw_points(above, side, xyz + scene.origin)
    key = [_draw_group(above, side, group, scene.origin) for group in groups]
    if shown is not None:
        _draw_captions(above, shown, scene.origin[:2])
    if key:
        add_legend(above, key, loc="upper right")
    save(figure, path)


def _object_groups(gt_boxes: Boxes | None, detections: Detections | None) -> list[Group]:
    labels, found = gt_boxes or Boxes.of(), detections or Detections.empty(())
    missed, false = np.zeros(len(labels), bool), np.zeros(len(found), bool)
    if gt_boxes is not None and detections is not None:
        matches = match_boxes([labels], [detections], detections.classes)
        missed = matches.counted & ~np.isin(np.arange(len(labels)), matches.matched)
        false = (matches.matched == NONE) & ~matches.excused
    by_class = [
        Group(found.classes[label], found.boxes[(found.labels == label) & ~false], _colour(label), 1.2, fill=0.2)
        for label in np.unique(found.labels)
    ]
    return [
        Group("labelled", labels.geometry[~labels.ignore & ~missed], TRUE),
        Group("ignored", labels.geometry[labels.ignore], IGNORED, style="dashed"),
        *by_class,
        Group("missed", labels.geometry[missed], MISSED, 1.2, marker="o"),
        Group("false", found.boxes[false], FALSE, 1.2, marker="x"),
    ]


def _colour(label: int) -> str:
    return CLASS_COLOURS[label % len(CLASS_COLOURS)]


def _heights(xyz: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """[2] the least and the most z of a view that holds the boxes and all but the stray points."""
    marks = [box_corners(boxes)[..., 2].ravel(), np.quantile(xyz[:, 2], [0.005, 0.995]) if len(xyz) else [0.0]]
    z = np.concatenate(marks)
    z = z[np.isfinite(z)]
    return np.array([z.min(), z.max()]) + np.array([-1, 1]) * (0.08 * np.ptp(z) or 1.0)


def _draw_points(above: Axes, side: Axes, xyz: np.ndarray) -> None:
    """The side view is also the key to the colours of height."""
    if len(xyz):
        low, high = np.quantile(xyz[:, 2], [0.05, 0.98])
        bands = np.digitize(xyz[:, 2], np.linspace(low, high, HEIGHT_COLOURS.N - 1))
        colours = {band: HEIGHT_COLOURS(band) for band in np.unique(bands)}
        plot_points(above, xyz, bands, colours)
        plot_points(side, xyz[:, ::2], bands, colours)


def _draw_group(above: Axes, side: Axes, group: Group, origin: np.ndarray) -> Line2D:
    """Draw each footprint with a stroke from its centre to its front. Returns the entry for the key."""
    corners = box_corners(group.boxes) + origin
    footprints, colour = corners[:, :4, :2], group.colour
    style: dict[str, Any] = {"edgecolors": colour, "linewidths": group.width, "linestyles": group.style, "zorder": 3}
    marker: dict[str, Any] = {"marker": group.marker, "color": colour, "markerfacecolor": "none"}
    above.add_collection(PolyCollection(list(footprints), facecolors=[to_rgba(colour, group.fill)], **style))
    if not group.is_area:
        centres = footprints.mean(axis=1)
        above.add_collection(
            LineCollection(list(np.stack([centres, footprints[:, ::3].mean(axis=1)], axis=1)), **style)
        )
        above.plot(*centres.T, linestyle="", markersize=9, zorder=4, **marker)
        bounds = np.concatenate([corners.min(axis=1), corners.max(axis=1)], axis=1)
        side.add_collection(
            PolyCollection(list(bounds[:, [[0, 2], [3, 2], [3, 5], [0, 5]]]), facecolors="none", **style)
        )
    return Line2D([], [], linewidth=1.5 * group.width, linestyle=group.style, label=group.label, **marker)


def _draw_captions(axes: Axes, detections: Detections, shift: np.ndarray) -> None:
    """Class and score beside each of the best boxes, on the first side where they hide no box and no caption."""
    line = 1.3 * CAPTION_SIZE / 72 * np.ptp(axes.get_xlim()) / (axes.bbox.width / DPI)  # metres
    best = detections[np.argsort(-detections.scores)[:MAX_CAPTIONS]]
    corners = box_corners(best.boxes)[..., :2] + shift
    centres, halves = corners.mean(axis=1), np.ptp(corners, axis=1) / 2  # of the rectangles that are taken
    style: dict[str, Any] = {"ha": "center", "va": "center", "clip_on": True, "parse_math": False}
    for index, name in enumerate(best.names):
        caption = f"{name} {best.scores[index]:.2f}"
        half = line * np.array([0.22 * len(caption), 0.5])
        for side in ((0, 1), (0, -1), (1, 0), (-1, 0)):
            place = centres[index] + (halves[index] + half + 0.2 * line) * side
            # matplotlib fails on text far outside the picture.
            in_view = axes.viewLim.contains(*place)
            if in_view and not (abs(centres - place) < halves + half).all(axis=1).any():
                centres, halves = np.vstack([centres, place]), np.vstack([halves, half])
                text = axes.text(
                    place[0], place[1], caption, color=_colour(best.labels[index]), size=CAPTION_SIZE, **style
                )
                text.set_bbox({"facecolor": BACKGROUND, "alpha": 0.7, "linewidth": 0, "pad": 0.6})
                break
