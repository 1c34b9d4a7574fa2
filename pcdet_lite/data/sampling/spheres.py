"""Places to centre training spheres on, found once and cached, and the sampler that draws from them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from pcdet_lite.data.cache import cached_arrays
from pcdet_lite.data.classes import ClassSelection
from pcdet_lite.data.datasets.base import Dataset
from pcdet_lite.data.loading import parallel_map
from pcdet_lite.data.sampling.frames import Draw, draw_seeds, take_turns
from pcdet_lite.data.sampling.windows import read_recentred
from pcdet_lite.processing.subsample import grid_cells
from pcdet_lite.structures import UNLABELLED, DataSpec
from pcdet_lite.structures.geometry import in_range
from pcdet_lite.structures.integers import ceil_div

SPACING, JITTER, LARGEST_JITTER = 0.5, 0.1, 0.5  # in sphere radii
MOST_CENTERS = 3_000_000  # of each kind, over the whole split
ANY_CLASS = -1


@dataclass(frozen=True)
class SphereCenters:
    """Labelled points, spread evenly: one in each cell of a coarse grid, and one more for each class in that cell."""

    frames: np.ndarray  # [A] int32
    xyz: np.ndarray  # [A, 3] float32, after recentring
    labels: np.ndarray  # [A] int16: the class that it stands for, or ANY_CLASS

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        frames: Sequence[str],
        selection: ClassSelection,
        spec: DataSpec,
        radius: float,
        cache_dir: str | None,
        num_workers: int,
    ) -> SphereCenters:
        def build() -> dict[str, np.ndarray]:
            find = partial(_find, dataset, selection, spec, SPACING * radius, ceil_div(MOST_CENTERS, len(frames)))
            xyz, labels = zip(*parallel_map(find, frames, num_workers, "Placing spheres"), strict=True)
            owners = np.repeat(np.arange(len(frames), dtype=np.int32), [len(part) for part in xyz])
            return {"frames": owners, "xyz": np.concatenate(xyz), "labels": np.concatenate(labels)}

        key = dataset.cache_key(frames, selection, spec.features, spec.recentre, spec.point_range, radius)
        return cls(**cached_arrays(cache_dir, "anchors", key, build))


@dataclass(frozen=True)
class SphereSampler:
    """Visits every centre before it repeats one. With `balanced`, each class that has centres gets an equal share."""

    sphere_centers: SphereCenters
    radius: float
    balanced: bool
    epoch_size: int
    seed: int

    def draws(self, epoch: int) -> list[Draw]:
        """A window is the sphere's `x y z radius`."""
        labels = self.sphere_centers.labels
        kinds = np.unique(labels[labels != ANY_CLASS]) if self.balanced else [ANY_CLASS]
        chosen = take_turns([np.flatnonzero(labels == kind) for kind in kinds], epoch, self.epoch_size, self.seed)
        jitter = np.random.default_rng([self.seed, epoch, 1]).normal(0, JITTER, (self.epoch_size, 3))
        centres = self.sphere_centers.xyz[chosen] + self.radius * jitter.clip(-LARGEST_JITTER, LARGEST_JITTER)
        frames, seeds = self.sphere_centers.frames[chosen].tolist(), draw_seeds(self.seed, epoch, self.epoch_size)
        return [
            Draw(frame, (*centre, self.radius), seed)
            for frame, centre, seed in zip(frames, centres.tolist(), seeds, strict=True)
        ]


def _find(
    dataset: Dataset, selection: ClassSelection, spec: DataSpec, spacing: float, quota: int, frame: str
) -> tuple[np.ndarray, np.ndarray]:
    scene, rng = selection.select(read_recentred(dataset, spec, frame), dataset.point_classes), np.random.default_rng(0)
    labels = np.full(len(scene), UNLABELLED) if scene.point_labels is None else scene.point_labels
    voxels = grid_cells(scene.xyz, spacing)
    cell_of = voxels.point_voxel.numpy()
    usable = rng.permutation(np.flatnonzero((labels >= 0) & (cell_of >= 0) & in_range(scene.xyz, spec.point_range)))

    # Of the points written to one entry, the last stays. The column numbered ANY_CLASS is the last.
    picks = np.full((len(voxels.counts), len(spec.classes) + 1), -1)
    picks[cell_of[usable], labels[usable]] = picks[cell_of[usable], ANY_CLASS] = usable
    quotas = dict.fromkeys(range(len(spec.classes)), ceil_div(quota, len(spec.classes))) | {ANY_CLASS: quota}
    kept = [rng.permutation(picks[picks[:, kind] >= 0, kind])[:most] for kind, most in quotas.items()]
    return scene.xyz[np.concatenate(kept)], np.repeat(np.array(list(quotas), np.int16), [len(part) for part in kept])
