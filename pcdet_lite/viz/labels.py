"""A labelled cloud, seen from above."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.lines import Line2D

from pcdet_lite.structures import UNLABELLED, Scene
from pcdet_lite.structures.integers import ceil_div
from pcdet_lite.viz.canvas import add_legend, canvas, fit_view, plot_points, save, shown_points

NO_CLASS = "#484f58"
CLASS_COLOURS = (
    "#4f9dff", "#ffb020", "#ff5c8a", "#2dd4bf", "#f5f543", "#ef4444", "#f0abfc", "#a5f3fc", "#a855f7", "#fda4af",
    "#d4d4d8", "#b45309", "#facc7a", "#ff7a45", "#16a34a", "#c2813b", "#bef264", "#ffffff", "#e11dbb", "#6366f1",
)  # fmt: skip


def draw_labels(path: Path, scene: Scene, classes: Sequence[str], predicted: np.ndarray | None = None) -> None:
    """Write a PNG of the points, coloured by their `predicted` class [N], and by their true one where it is known."""
    rows = shown_points(scene.xyz)
    xyz = scene.xyz[rows] + scene.origin
    kinds = (("predicted", predicted), ("true", scene.point_labels))
    panels = {f"{scene.frame_id}: {kind}": labels[rows] for kind, labels in kinds if labels is not None}
    figure, column = canvas(*fit_view(xyz, np.zeros((0, 7))), list(panels))
    names = dict(enumerate(classes)) | {UNLABELLED: "unlabelled"}
    for axes, labels in zip(column, panels.values(), strict=True):
        # The commonest classes go underneath, so that a ceiling or a road hides nothing.
        present, counts = np.unique(labels, return_counts=True)
        colours = {label: _colour(label) for label in present[np.argsort(-counts)].tolist()}
        plot_points(axes, xyz, labels, colours)
        entries = [Line2D([], [], color=colours[label], lw=5, label=names[label]) for label in present.tolist()]
        if entries:
            add_legend(axes, entries, loc="upper right", ncols=ceil_div(len(entries), 20), handlelength=0.8)
    save(figure, path)


def _colour(label: int) -> str:
    return NO_CLASS if label == UNLABELLED else CLASS_COLOURS[label % len(CLASS_COLOURS)]
