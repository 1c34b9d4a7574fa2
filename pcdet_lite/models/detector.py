"""The base of every model that finds boxes."""

import itertools
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from pcdet_lite.models.base import Model, Points
from pcdet_lite.models.serialization import CHECKPOINT_KEY
from pcdet_lite.nn import HeadStage
from pcdet_lite.nn.refiner.network import BoxRefiner
from pcdet_lite.processing.crop import crop
from pcdet_lite.processing.features import select_features
from pcdet_lite.processing.model_input import EVALUATION_SEED, to_file_frame, to_model_input
from pcdet_lite.processing.pack import pack
from pcdet_lite.processing.recentre import recentre
from pcdet_lite.processing.tiles import Tiling
from pcdet_lite.processing.views import merge_views, mirrored_back, mirrored_spec
from pcdet_lite.structures import Batch, DataSpec, Decoded, Detections, Scene, UserError

TILES_PER_BATCH = 2
PROPOSAL_THRESHOLD = 0.05  # of the head's boxes that the refiner learns on

Threshold = float | Literal["best"] | None


class Detector(Model):
    """The base of every model that finds boxes. A subclass defines `input_spec`, `losses` and `detect`.

    Args:
        data: Classes, range and point features, from `DetectionDataModule.spec`.

    Attributes:
        score_threshold: The lowest score that `predict` keeps by default, from 0 to 1.
        tile: Whether `predict` covers all of a scene by default. It is true after training on chips.
        best_thresholds: For each class, the score with the best F1 in the last validation.
        in_tiles: Whether the clouds that `detect` is being given are tiles, with no sensor at their origin.
        refiner: The second stage, if the model has one.
        refine: Whether predictions go through it.
    """

    task = "detection"
    score_threshold: float = 0.1
    refine: bool = True

    def __init__(self, data: DataSpec) -> None:
        super().__init__(data)
        self.tile = data.chip_range is not None
        self.best_thresholds: dict[str, float] = {}
        self.in_tiles = False
        self.refiner: BoxRefiner | None = None

    @property
    def untiled(self) -> DataSpec:
        """The data as it is seen without tiles. Its `view` is the range, or one chip if the network needs that."""
        return self.data

    @abstractmethod
    def detect(self, batch: Batch, score_threshold: float) -> list[Decoded]:
        """Return each cloud's boxes that score at least `score_threshold`, after suppression, in the model's frame."""

    def add_refiner(self, width: int | None) -> None:
        """Give the model a second stage with layers this wide, or none. Call it last in `__init__`."""
        self.refiner = BoxRefiner(3 + len(self.data.features), width) if width else None

    def head_losses(self, head: HeadStage, output: Any, batch: Batch) -> dict[str, Tensor]:
        """Return the loss terms of a head's raw `output`, and those of the refiner."""
        terms = head.losses(output, batch)
        if not isinstance(self.refiner, BoxRefiner):
            return terms
        with torch.no_grad():
            proposals = head.decode(output, batch, PROPOSAL_THRESHOLD)
        return terms | self.refiner.losses(batch, proposals)

    def head_boxes(self, head: HeadStage, output: Any, batch: Batch, score_threshold: float) -> list[Decoded]:
        """Return each cloud's boxes from a head's raw `output`, after the refiner."""
        decoded = head.decode(output, batch, score_threshold)
        if not isinstance(self.refiner, BoxRefiner) or not self.refine:
            return decoded
        clouds = [batch.points] if len(batch) == 1 else batch.points.tensor_split(batch.offsets[1:-1].cpu())
        return [self.refiner.refine(*pair, score_threshold) for pair in zip(decoded, clouds, strict=True)]

    def predict(
        self, points: Points, score_threshold: Threshold = None, tile: bool | None = None, tta: bool | None = None
    ) -> Detections:
        """Find the objects in one cloud.

        Args:
            points: A point file, a `Scene`, or `[N, 3 + F]` values: xyz, then `data.features`, unscaled.
            score_threshold: The lowest score to keep, from 0 to 1. None is the model's own, and `best` is each
                class's own from `best_thresholds`.
            tile: Cover all of the cloud in tiles, and not only the model's range. None is the model's own.
            tta: Also look at mirrored views, and merge their boxes. None is the model's own.

        Returns:
            The boxes in the input's coordinates and units, best first.
        """
        tile = self.tile if tile is None else tile
        with self.inferring(tta):
            scenes = [self.scene_of(points, cropped=not tile)]
            if score_threshold != "best":
                return self.predict_scenes(scenes, score_threshold, tile)[0]
            thresholds = self.class_thresholds(score_threshold)
            detections = self.predict_scenes(scenes, float(thresholds.min()), tile)[0]
            return detections[detections.scores >= thresholds[detections.labels]]

    def class_thresholds(self, score_threshold: Threshold) -> np.ndarray:
        """Return `[classes]` float32, the lowest score that `predict` keeps of each class."""
        if score_threshold != "best":
            lowest = self.score_threshold if score_threshold is None else score_threshold
            return np.full(len(self.data.classes), lowest, np.float32)
        if not self.best_thresholds:
            raise UserError(
                "score_threshold=best needs a validation that found some objects, and this checkpoint records none.\n"
                "Give a number. `pcdet-lite evaluate` prints each class's best threshold."
            )
        # A class that validation never found gets the most careful of the others' thresholds.
        others = max(self.best_thresholds.values())
        return np.array([self.best_thresholds.get(name, others) for name in self.data.classes], np.float32)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint[CHECKPOINT_KEY]["best_thresholds"] = dict(self.best_thresholds)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.best_thresholds = dict(checkpoint.get(CHECKPOINT_KEY, {}).get("best_thresholds", {}))

    def predict_scenes(
        self, scenes: Sequence[Scene], score_threshold: float | None = None, tile: bool | None = None
    ) -> list[Detections]:
        bare = [select_features(replace(scene, boxes=None, point_labels=None), self.data) for scene in scenes]
        if not (self.tile if tile is None else tile):
            views = [recentre(scene, self.data.recentre) for scene in bare]
            return self.predict_views(views, score_threshold, self.untiled)
        self.in_tiles = True
        try:
            return [self._predict_in_tiles(scene, score_threshold) for scene in bare]
        finally:
            self.in_tiles = False

    def predict_views(
        self, scenes: Sequence[Scene], score_threshold: float | None = None, data: DataSpec | None = None
    ) -> list[Detections]:
        """Return the objects within `data.view` of each scene. The scenes must be recentred already."""
        data, threshold = data or self.data, self.score_threshold if score_threshold is None else score_threshold
        if not self.tta:
            return self._predict_once(scenes, threshold, data)
        views = []
        for signs in self.views():
            # A box that one view scores just below the threshold still belongs in the mean.
            mirrored = [replace(scene, xyz=scene.xyz * signs) for scene in scenes]
            found = self._predict_once(mirrored, threshold / 2, mirrored_spec(data, signs))
            views.append([mirrored_back(own, signs, scene.origin) for own, scene in zip(found, scenes, strict=True)])
        return [merged[merged.scores >= threshold] for merged in map(merge_views, zip(*views, strict=True))]

    def _predict_once(self, scenes: Sequence[Scene], threshold: float, data: DataSpec) -> list[Detections]:
        input_spec = self.input_spec
        cropped = [crop(replace(scene, boxes=None), input_spec.crop_range(data.view)) for scene in scenes]
        batch = pack(
            [to_model_input(scene, data, input_spec, np.random.default_rng(EVALUATION_SEED)) for scene in cropped],
            data,
            input_spec,
        )
        decoded = self.detect(batch.to(self.device), threshold)
        return [
            to_file_frame(self._to_detections(boxes), origin, data) if len(scene) else Detections.empty(data.classes)
            for scene, boxes, origin in zip(cropped, decoded, batch.origins, strict=True)
        ]

    def _predict_in_tiles(self, scene: Scene, score_threshold: float | None) -> Detections:
        tiling, parts = Tiling(self.data), list[tuple[np.ndarray, Detections]]()
        tiles = tiling.tiles(scene, self.input_spec.crop_range(self.data.view))
        while batch := list(itertools.islice(tiles, TILES_PER_BATCH)):
            parts += zip((tile.origin for tile in batch), self.predict_views(batch, score_threshold), strict=True)
        return tiling.merge(parts)

    def _to_detections(self, decoded: Decoded) -> Detections:
        velocity = None if decoded.velocity is None else decoded.velocity.float().cpu().numpy()
        boxes, scores = decoded.boxes.float().cpu().numpy(), decoded.scores.float().cpu().numpy()
        detections = Detections(boxes, scores, decoded.labels.cpu().numpy(), self.data.classes, velocity)
        return detections[np.argsort(-scores, kind="stable")]
