"""Draw a validation frame with what a model predicts for it."""

from dataclasses import replace
from pathlib import Path

from pcdet_lite.processing.crop import crop
from pcdet_lite.processing.recentre import recentre
from pcdet_lite.processing.tiles import some_tiles
from pcdet_lite.structures import DataSpec, Detections, Scene, Segmentation
from pcdet_lite.structures.geometry import relative_to
from pcdet_lite.viz.boxes import draw_boxes
from pcdet_lite.viz.labels import draw_labels


def draw_prediction(
    path: Path, scene: Scene, prediction: Detections | Segmentation, spec: DataSpec, tiled: bool = False
) -> None:
    """Boxes are shown over the model's range or, if `tiled`, over a few tiles of the scene."""
    if isinstance(prediction, Segmentation):
        draw_labels(path, scene, prediction.classes, prediction.labels)
        return
    local = recentre(scene, spec.recentre)
    detections = replace(prediction, boxes=relative_to(prediction.boxes, local.origin))
    shown = some_tiles(local, spec) if tiled else spec.view
    draw_boxes(path, crop(local, shown), detections, extent=shown)
