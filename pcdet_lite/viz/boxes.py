"""A scan and its boxes, seen from above."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import LinearSegmentedColormap, to_rgba
from matplotlib.lines import Line2D

from pcdet_lite.structures import Boxes, Detections, Scene
from pcdet_lite.structures.geometry import box_corners
from pcdet_lite.viz.canvas import BACKGROUND, DPI, add_legend, canvas, fit_view, plot_points, save, shown_points

TRUE, IGNORED = "#ffffff", "#8b949e"
CLASS_COLOURS = (
    "#ffb020", "#ff5c8a", "#4ade80", "#c084fc", "#ff7a45", "#f5f543", "#f0abfc", "#2dd4bf", "#ef4444", "#bef264",
)  # fmt: skip
HEIGHT_COLOURS = LinearSegmentedColormap.from_list("height", ["#2c4468", "#3b82c4", "#5cc8e8", "#d5f6ff"], N=12)

MAX_CAPTIONS = 40
CAPTION_SIZE = 6.5  # points


def draw_boxes(
    path: Path,
    scene: Scene,
    detections: Detections | None = None,
    *,
    extent: Sequence[float] | None = None,
    min_score: float = 0.3,
    chips: Mapping[str, np.ndarray] | None = None,
) -> None:
    """Write a PNG of the points, coloured by height, with the true, ignored and predicted boxes.

    `found`, `extent` (xyz min, xyz max) and `chips` (boxes by kind) are in the frame of `scene.xyz`. The axes add
    `scene.origin`.
    """
    truth = Boxes.of() if scene.boxes is None else scene.boxes
    detections = Detections.empty(()) if detections is None else detections[detections.scores >= min_score]
    xyz = scene.xyz[shown_points(scene.xyz)]
    if extent is None:
        low, high = fit_view(xyz, np.concatenate([truth.geometry, detections.boxes]))
    else:
        low, high = np.array(extent[:2], float), np.array(extent[3:5], float)
    shift = scene.origin[:2]
    figure, (axes,) = canvas(low + shift, high + shift, [scene.frame_id])
    _draw_points(axes, xyz + scene.origin)

    legend = [
        _draw_outlines(axes, boxes, shift, kind, _colour(index), width=0.7, heading=False)
        for index, (kind, boxes) in enumerate((chips or {}).items())
        if len(boxes)
    ]
    if len(counted := truth.geometry[~truth.ignore]):
        legend.append(_draw_outlines(axes, counted, shift, "true", TRUE, width=0.8))
    if len(ignored := truth.geometry[truth.ignore]):
        legend.append(_draw_outlines(axes, ignored, shift, "ignored", IGNORED, width=0.8, style="dashed"))
    for label in np.unique(detections.labels):
        boxes = detections.boxes[detections.labels == label]
        legend.append(
            _draw_outlines(axes, boxes, shift, detections.classes[label], _colour(label), width=1.2, fill=0.2)
        )
    _draw_captions(axes, detections, shift)
    if legend:
        add_legend(axes, legend, loc="upper right")
    save(figure, path)


def _colour(label: int) -> str:
    return CLASS_COLOURS[label % len(CLASS_COLOURS)]


def _draw_points(axes: Axes, xyz: np.ndarray) -> None:
    if not len(xyz):
        return
    low, high = np.quantile(xyz[:, 2], [0.05, 0.98])
    bands = np.digitize(xyz[:, 2], np.linspace(low, high, HEIGHT_COLOURS.N - 1))
    plot_points(axes, xyz, bands, {band: HEIGHT_COLOURS(band) for band in np.unique(bands)})


def _draw_outlines(
    axes: Axes,
    boxes: np.ndarray,
    shift: np.ndarray,
    label: str,
    colour: str,
    width: float,
    style: Literal["solid", "dashed"] = "solid",
    fill: float = 0.0,
    heading: bool = True,
) -> Line2D:
    """Draw each footprint with a stroke from its centre to its front. Returns the entry for the legend."""
    corners = box_corners(boxes)[:, :4, :2] + shift
    headings = np.stack([corners.mean(axis=1), corners[:, [0, 3]].mean(axis=1)], axis=1)
    face = to_rgba(colour, fill)
    axes.add_collection(
        PolyCollection(
            list(corners), facecolors=[face], edgecolors=colour, linewidths=width, linestyles=style, zorder=3
        )
    )
    if heading:
        axes.add_collection(LineCollection(list(headings), colors=colour, linewidths=width, zorder=3))
    return Line2D([], [], color=colour, linewidth=1.5 * width, linestyle=style, label=label)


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
