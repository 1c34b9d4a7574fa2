"""The base of every model that finds boxes."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pcdet_lite.inputs.crop import crop
from pcdet_lite.inputs.fit import EVALUATION_SEED, fit, restore, select_features
from pcdet_lite.inputs.pack import pack
from pcdet_lite.inputs.recentre import recentre
from pcdet_lite.models.base import Model, Points
from pcdet_lite.structures import Batch, Decoded, Detections, Scene


class Detector(Model):
    task = "detection"
    score_threshold: float = 0.1

    @abstractmethod
    def detect(self, batch: Batch, score_threshold: float) -> list[Decoded]: ...

    def predict(self, points: Points, score_threshold: float | None = None) -> Detections:
        """The objects in a file, or in `[N, C]` values: xyz, then the features, unscaled."""
        with self.inferring():
            return self.predict_scenes([self.scene_of(points)], score_threshold)[0]

    def predict_scenes(self, scenes: Sequence[Scene], score_threshold: float | None = None) -> list[Detections]:
        data, wanted = self.data, self.input_spec
        bare = (select_features(replace(scene, boxes=None, point_labels=None), data.features) for scene in scenes)
        cropped = [crop(recentre(scene, data.recentre), data.point_range) for scene in bare]
        batch = pack(
            [fit(scene, data, wanted, np.random.default_rng(EVALUATION_SEED)) for scene in cropped], data, wanted
        )
        threshold = self.score_threshold if score_threshold is None else score_threshold
        decoded = self.detect(batch.to(self.device), threshold)
        return [
            restore(self._to_detections(boxes), origin, data) if len(scene) else Detections.empty(data.classes)
            for scene, boxes, origin in zip(cropped, decoded, batch.origins, strict=True)
        ]

    def _to_detections(self, decoded: Decoded) -> Detections:
        velocity = None if decoded.velocity is None else decoded.velocity.float().cpu().numpy()
        boxes, scores = decoded.boxes.float().cpu().numpy(), decoded.scores.float().cpu().numpy()
        found = Detections(boxes, scores, decoded.labels.cpu().numpy(), self.data.classes, velocity)
        return found[np.argsort(-scores, kind="stable")]
