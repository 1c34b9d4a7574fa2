"""A report and its example scenes, as W&B's tables, charts and 3D views."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import wandb
from matplotlib.colors import to_rgba_array

from pcdet_lite.metrics.report import Report
from pcdet_lite.structures import Detections, Scene, Segmentation
from pcdet_lite.viz.labels import CLASS_COLOURS

MAX_POINTS = 20_000  # of a scene: half a megabyte, at every validation
MAX_CURVE_POINTS = 200
MAX_FOUND, MIN_SCORE = 100, 0.1
TRUE, IGNORED, FOUND, POINT = (74, 222, 128), (139, 148, 158), (255, 176, 32), (150, 190, 230)


def report_media(report: Report, classes: Sequence[str]) -> dict[str, Any]:
    media: dict[str, Any] = {
        f"tables/{_key(table.key or table.title)}": wandb.Table(
            list(table.columns), list(map(list, table.rows)), allow_mixed_types=True
        )
        for table in report.tables
    }
    if report.curves:
        rows = [
            [name, *point] for name, curve in report.curves.items() for point in _thin(curve, MAX_CURVE_POINTS).tolist()
        ]
        media["charts/precision_recall"] = wandb.plot_table(
            "wandb/area-under-curve/v0",
            wandb.Table(["class", "recall", "precision"], rows),
            {"x": "recall", "y": "precision", "class": "class"},
            {"title": "Precision and recall", "x-axis-title": "Recall", "y-axis-title": "Precision"},
        )
    if report.confusion is not None:
        names = [*classes, "(none)"]
        rows = [[names[true], names[found], int(count)] for (true, found), count in np.ndenumerate(report.confusion)]
        columns = ["Actual", "Predicted", "nPredictions"]
        media["charts/confusion"] = wandb.plot_table(
            "wandb/confusion_matrix/v1", wandb.Table([*columns], rows), {c: c for c in columns}, {"title": "Confusion"}
        )
    return media


def scene_media(scene: Scene, prediction: Detections | Segmentation) -> dict[str, wandb.Object3D]:
    """The viewer computes in float32, so positions are given from the scene's middle."""
    shown = _thin(np.flatnonzero(np.isfinite(scene.xyz).all(axis=1)), MAX_POINTS)
    if not len(shown):
        return {}
    middle = np.median(scene.xyz[shown], axis=0)
    xyz, key = (scene.xyz[shown] - middle).astype(np.float64).round(2), f"scenes/{_key(scene.frame_id)}"
    if isinstance(prediction, Segmentation):
        views = {key: prediction.labels, f"{key}_true": scene.point_labels}
        return {name: _cloud(xyz, _colours(labels[shown]), []) for name, labels in views.items() if labels is not None}

    found = prediction[prediction.scores >= MIN_SCORE][:MAX_FOUND]
    boxes = [
        _box(box, scene.origin + middle, f"{name} {score:.2f}", FOUND)
        for box, name, score in zip(found.boxes, found.names, found.scores, strict=True)
    ]
    if (truth := scene.boxes) is not None:
        boxes += [
            _box(box, middle, f"{'ignored' if ignored else 'true'} {name}", IGNORED if ignored else TRUE)
            for box, name, ignored in zip(truth.geometry, truth.names, truth.ignore, strict=True)
        ]
    return {key: _cloud(xyz, np.broadcast_to(POINT, xyz.shape), boxes)}


def _cloud(xyz: np.ndarray, colours: np.ndarray, boxes: list) -> wandb.Object3D:
    return wandb.Object3D.from_point_cloud(np.hstack([xyz, colours]).tolist(), boxes)


def _box(box: np.ndarray, origin: np.ndarray, label: str, colour: tuple[int, int, int]) -> Any:
    turn = [np.cos(box[6] / 2), 0, 0, np.sin(box[6] / 2)]
    return wandb.box3d(center=box[:3] - origin, size=box[3:6], orientation=turn, color=colour, label=label)


def _colours(labels: np.ndarray) -> np.ndarray:
    palette = (to_rgba_array(CLASS_COLOURS)[:, :3] * 255).round()
    return np.where(labels[:, None] < 0, IGNORED, palette[labels % len(palette)])


def _thin(rows: np.ndarray, count: int) -> np.ndarray:
    return rows if len(rows) <= count else rows[np.linspace(0, len(rows) - 1, count).round().astype(int)]


def _key(text: str) -> str:
    """W&B makes file and artifact names of keys."""
    return re.sub(r"[^A-Za-z0-9.-]+", "_", text).strip("_")[:60]
