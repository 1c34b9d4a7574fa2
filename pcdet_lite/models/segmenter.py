"""The base of every model that labels points."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from torch import Tensor

from pcdet_lite.models.base import Model, Points
from pcdet_lite.processing.model_input import EVALUATION_SEED, to_model_input
from pcdet_lite.processing.pack import pack
from pcdet_lite.processing.sphere_cover import CoveredScene, cover, covered
from pcdet_lite.processing.spheres import Sphere
from pcdet_lite.structures import UNLABELLED, Batch, InputSpec, Scene, Segmentation


class Segmenter(Model):
    """The base of every model that gives each point a class. A subclass defines `input_spec`, `losses` and `segment`.

    It trains and predicts on spheres, so its `input_spec` must state `cell_size`, `sphere_radius` and `max_points`.

    Args:
        data: Classes and point features, from `SegmentationDataModule.spec`.
    """

    task = "segmentation"

    @abstractmethod
    def segment(self, batch: Batch) -> Tensor:
        """Return the logits `[N, classes]` of the batch's points."""

    def predict(self, points: Points, tta: bool | None = None) -> Segmentation:
        """Label every point of one cloud.

        Args:
            points: A point file, a `Scene`, or `[N, 3 + F]` values: xyz, then `data.features`, unscaled.
            tta: Add the votes of mirrored views. None is the model's own.

        Returns:
            The class of each of the N points, in their order.
        """
        with self.inferring(tta):
            return self.predict_scenes([self.scene_of(points)])[0]

    def predict_scenes(self, scenes: Sequence[Scene]) -> list[Segmentation]:
        data = self.data
        return [Segmentation(self._label(scene), data.classes, data.class_ids, data.unlabelled_id) for scene in scenes]

    @property
    def preparation(self) -> Callable[[Scene], Scene]:
        """What a loader worker can do to a scene ahead of `predict_scenes`."""
        return partial(covered, data=self.data, input_spec=self.input_spec)

    def _label(self, scene: Scene) -> np.ndarray:
        labels = np.full(len(scene), UNLABELLED, np.int16)
        for block in scene.blocks if isinstance(scene, CoveredScene) else cover(scene, self.data, self.input_spec):
            votes = np.zeros((block.cells, len(self.data.classes)), np.float32)
            for spheres in block.batches:
                for signs in self.views():
                    for sphere, probabilities in zip(spheres, self._probabilities(spheres, signs), strict=True):
                        votes[sphere.rows] += sphere.centrality[:, None] * probabilities
            labels[block.rows] = votes.argmax(axis=1)[block.cell_of]
        return labels

    def _probabilities(self, spheres: Sequence[Sphere], signs: np.ndarray) -> list[np.ndarray]:
        scenes = [replace(sphere.scene, xyz=sphere.scene.xyz * signs) for sphere in spheres]
        rng, unchanged = np.random.default_rng(EVALUATION_SEED), InputSpec()
        batch = pack([to_model_input(scene, self.data, unchanged, rng) for scene in scenes], self.data, self.input_spec)
        probabilities = self.segment(batch.to(self.device)).float().softmax(dim=1)
        return np.split(probabilities.numpy(force=True), batch.offsets[1:-1].tolist())
