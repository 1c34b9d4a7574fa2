"""What the pictures share: the dark style, and axes that show a scene from above."""

import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.lines import Line2D
from matplotlib.text import Text

from pcdet_lite.structures.geometry import box_corners

BACKGROUND, GRID, TEXT, BRIGHT = "#0d1117", "#1c2430", "#9aa7b5", "#ffffff"

LONG_SIDE, SIDE_HEIGHT = 9.0, 1.4  # inches
DPI = 130
MARGINS = (0.95, 0.6, 0.25, 0.5)  # inches: left, bottom, right, top
MAX_POINTS = 150_000
CJK_FONTS = "CJK|Source Han|WenQuanYi|Droid Sans Fallback|PingFang|Hiragino|YaHei"  # matplotlib ships none


def shown_points(xyz: np.ndarray) -> np.ndarray:
    """The indices of no more finite points than a picture can show."""
    rows = (
        np.random.default_rng(0).integers(len(xyz), size=MAX_POINTS) if len(xyz) > MAX_POINTS else np.arange(len(xyz))
    )
    return rows[np.isfinite(xyz[rows]).all(axis=1)]


def fit_view(xyz: np.ndarray, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The corners of a view that holds every box and all but the stray points."""
    marks = box_corners(boxes[np.isfinite(boxes).all(axis=1)])[..., :2].reshape(-1, 2)
    if len(xyz):
        marks = np.concatenate([marks, np.quantile(xyz[:, :2], [0.005, 0.995], axis=0)])
    if not len(marks):
        marks = np.zeros((1, 2))
    low, high = marks.min(axis=0), marks.max(axis=0)
    margin = 0.04 * (high - low).max() or 5.0
    return low - margin, high + margin


def canvas(
    low: np.ndarray, high: np.ndarray, titles: Sequence[str], side: tuple[float, float] | None = None
) -> tuple[Figure, list[Axes]]:
    """A column of views from above, one for each title. They show at least this rectangle, and no thin strip.

    With `side`, the least and the most z, a last view looks along y. Its z is stretched to fill it.
    """
    span = np.maximum(high - low, 0.4 * (high - low).max())
    low, high = (low + high - span) / 2, (low + high + span) / 2
    width, plan_height = LONG_SIDE * span / span.max()
    panels = [(title, "y", (low[1], high[1]), plan_height) for title in titles]
    panels += [("From the side, with z stretched", "z", side, SIDE_HEIGHT)] if side else []
    left, bottom, right, top = MARGINS
    total_width, total_height = left + width + right, sum(bottom + panel[3] + top for panel in panels)
    figure, lower = Figure((total_width, total_height), dpi=DPI, facecolor=BACKGROUND), total_height + bottom
    for title, upwards, limits, height in panels:
        lower -= bottom + height + top
        axes = figure.add_axes((left / total_width, lower / total_height, width / total_width, height / total_height))
        axes.set(xlim=(low[0], high[0]), ylim=limits, facecolor=BACKGROUND, axisbelow=True)
        # Fixed places for the labels spare matplotlib a layout pass over every tick.
        axes.text(0, 1 + 0.15 / height, title, color=BRIGHT, size=11, parse_math=False, transform=axes.transAxes)
        places = (axes.xaxis, "x", (0.5, -0.3 / height)), (axes.yaxis, upwards, (-0.7 / width, 0.5))
        for axis, name, place in places:
            axis.set_label_text(name, color=TEXT, size=9)
            axis.set_label_coords(*place)
        axes.ticklabel_format(useOffset=False, style="plain")
        axes.tick_params(colors=TEXT, labelsize=8, length=0)
        axes.grid(color=GRID, linewidth=0.6)
        axes.spines[:].set_color(GRID)
    return figure, figure.axes


def plot_points(axes: Axes, xyz: np.ndarray, groups: np.ndarray, colours: Mapping[int, Any]) -> None:
    """Draw the groups in the order of `colours`. One plot for each is ten times quicker than a coloured scatter."""
    size = float(np.clip(170 / np.sqrt(max(len(xyz), 1)), 0.9, 3))
    for group, colour in colours.items():
        x, y = xyz[groups == group, :2].T
        axes.plot(x, y, "o", color=colour, markersize=size, markeredgewidth=0)


def add_legend(axes: Axes, entries: Sequence[Line2D], **placing: Any) -> None:
    names = [str(entry.get_label()) for entry in entries]
    box = axes.legend(entries, names, fontsize=8, labelcolor=BRIGHT, facecolor=BACKGROUND, edgecolor=GRID, **placing)
    for text in box.get_texts():
        text.set_parse_math(False)


def save(figure: Figure, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    fonts = sorted({font.name for font in fontManager.ttflist if re.search(CJK_FONTS, font.name)})
    for text in figure.findobj(Text):
        if not text.get_text().isascii():
            text.set_fontfamily([*text.get_fontfamily(), *fonts])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # it would come for each letter, in each picture
        figure.savefig(path, format="png", dpi=DPI, pil_kwargs={"compress_level": 3})
