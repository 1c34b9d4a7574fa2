"""The base of every model that labels points."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from torch import Tensor

from pcdet_lite.models.base import Model, Points
from pcdet_lite.processing.features import select_features
from pcdet_lite.processing.grid_index import GridIndex
from pcdet_lite.processing.model_input import EVALUATION_SEED, to_model_input
from pcdet_lite.processing.pack import pack
from pcdet_lite.processing.recentre import cloud_centre, drop_missed, move_origin, real_returns
from pcdet_lite.processing.spheres import Sphere, cover_with_spheres
from pcdet_lite.processing.subsample import subsample
from pcdet_lite.structures import UNLABELLED, Batch, InputSpec, Scene, Segmentation

BLOCK_RADII = 24  # the side of the blocks that a scene is labelled in, which bounds the votes' memory
BATCH_SPHERES = 4  # a batch ends once it holds as many points as this many full training spheres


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

    def _label(self, scene: Scene) -> np.ndarray:
        scene = select_features(replace(scene, boxes=None, point_labels=None), self.data)
        real, scene = real_returns(scene), drop_missed(scene)
        # Spheres are centred anyway, so any model can take map coordinates. Heights stay as training had them.
        scene = move_origin(scene, cloud_centre(scene.xyz) * (1, 1, self.data.recentre))
        input_spec, scale = self.input_spec, self.data.length_scale
        assert input_spec.cell_size and input_spec.sphere_radius and input_spec.max_points
        radius, budget = input_spec.sphere_radius * scale, BATCH_SPHERES * input_spec.max_points

        labels = np.full(len(scene), UNLABELLED, np.int16)
        for rows, own in GridIndex(scene.xyz, BLOCK_RADII * radius).blocks(margin=radius):
            cells, cell_of = subsample(scene.take(rows), input_spec.cell_size * scale)
            own &= cell_of >= 0
            votes = np.zeros((len(cells), len(self.data.classes)), np.float32)
            for spheres in _batches(
                cover_with_spheres(cells, cell_of[own], radius, self.data.recentre, budget), budget
            ):
                for signs in self.views():
                    for sphere, probabilities in zip(spheres, self._probabilities(spheres, signs), strict=True):
                        votes[sphere.rows] += sphere.centrality[:, None] * probabilities
            labels[rows[own]] = votes.argmax(axis=1)[cell_of[own]]

        every = np.full(len(real), UNLABELLED, np.int16)
        every[real] = labels
        return every

    def _probabilities(self, spheres: Sequence[Sphere], signs: np.ndarray) -> list[np.ndarray]:
        scenes = [replace(sphere.scene, xyz=sphere.scene.xyz * signs) for sphere in spheres]
        rng, unchanged = np.random.default_rng(EVALUATION_SEED), InputSpec()
        batch = pack([to_model_input(scene, self.data, unchanged, rng) for scene in scenes], self.data, self.input_spec)
        probabilities = self.segment(batch.to(self.device)).float().softmax(dim=1)
        return np.split(probabilities.numpy(force=True), batch.offsets[1:-1].tolist())


def _batches(spheres: Iterable[Sphere], points: int) -> Iterator[list[Sphere]]:
    batch, held = [], 0
    for sphere in spheres:
        batch.append(sphere)
        if (held := held + len(sphere.rows)) >= points:
            yield batch
            batch, held = [], 0
    if batch:
        yield batch
