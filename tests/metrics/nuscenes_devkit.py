"""What nuscenes-devkit 1.2.0 answered for `Drives()`, and how closely we must agree with it."""

from pathlib import Path

import numpy as np

RECORDED = Path(__file__).with_suffix(".json")
SCORE_TOLERANCE = 1e-6
FRAME_TOLERANCE = 1e-4  # points are float32


def frame_summary(scene):
    points = np.column_stack([scene.xyz, scene.features["intensity"], scene.features["time_lag"]])
    boxes = np.column_stack([scene.boxes.geometry, scene.boxes.velocity])
    return {
        "points": [len(points), *points.mean(axis=0, dtype=float)],
        "boxes": [len(boxes), *np.nanmean(boxes, axis=0)],
    }
