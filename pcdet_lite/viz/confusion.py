"""Which classes are taken for which."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from pcdet_lite.viz.canvas import BACKGROUND, BRIGHT, DPI, GRID, TEXT, save

SHARE_COLOURS = LinearSegmentedColormap.from_list("share", [BACKGROUND, "#1d4ed8", "#0891b2"])
CELL, LARGEST = 0.34, 14.0  # inches


def draw_confusion(path: Path, confusion: np.ndarray, classes: Sequence[str]) -> None:
    """Write a PNG of `[C, C + 1]` counts, as percent of each true class. Empty rows and columns are left out."""
    names = np.array([*classes, "none"])
    true, predicted = confusion.sum(axis=1) > 0, confusion.sum(axis=0) > 0
    predicted[:-1] |= true
    if not true.any():
        return
    counts = confusion[true][:, predicted]
    shares = 100 * counts / counts.sum(axis=1, keepdims=True)
    size = np.minimum(CELL * np.array(shares.shape[::-1]), LARGEST) + 2.5
    figure = Figure(tuple(size), dpi=DPI, facecolor=BACKGROUND, layout="constrained")
    axes = figure.add_subplot()
    axes.imshow(shares, cmap=SHARE_COLOURS, vmin=0, vmax=100, aspect="auto")
    for row, column in np.argwhere(shares >= 0.5):
        axes.text(column, row, f"{shares[row, column]:.0f}", color=BRIGHT, size=8, ha="center", va="center")
    axes.set_xticks(range(shares.shape[1]), names[predicted], rotation=45, ha="right", parse_math=False)
    axes.set_yticks(range(shares.shape[0]), names[:-1][true], parse_math=False)
    axes.tick_params(colors=TEXT, labelsize=8, length=0)
    axes.spines[:].set_color(GRID)
    axes.set_xlabel("predicted", color=TEXT, size=9)
    axes.set_ylabel("true", color=TEXT, size=9)
    axes.set_title("Percent of each true class", color=BRIGHT, size=11, loc="left")
    save(figure, path)
