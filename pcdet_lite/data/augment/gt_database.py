"""The database of training objects that pasting draws from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from pcdet_lite.data.cache import Mapped, cached_folder, load_arrays, map_values, save_arrays
from pcdet_lite.data.datasets.base import Dataset
from pcdet_lite.data.loading import parallel_map
from pcdet_lite.processing.crop import box_of_points
from pcdet_lite.processing.features import neutral_values, select_features
from pcdet_lite.processing.recentre import recentre
from pcdet_lite.structures import Boxes, DataSpec


@dataclass(frozen=True)
class GTDatabase(Mapped):
    """Every object that holds a point, under the dataset's own class names. It stays on disk, mapped."""

    folder: Path
    columns: int  # xyz and the features

    @classmethod
    def of(
        cls, dataset: Dataset, frames: Sequence[str], spec: DataSpec, cache_dir: str | None, num_workers: int
    ) -> GTDatabase:
        key = dataset.cache_key(frames, neutral_values(spec), spec.recentre)
        folder = cached_folder(cache_dir, "objects", key, partial(_collect, dataset, frames, spec, num_workers))
        return cls(folder, 3 + len(spec.features))

    @cached_property
    def boxes(self) -> Boxes:
        return Boxes.from_arrays(load_arrays(self.folder))

    @cached_property
    def offsets(self) -> np.ndarray:
        return load_arrays(self.folder)["offsets"]

    def points(self, index: int) -> np.ndarray:
        """[P, columns] an object's points, relative to its centre."""
        return self._points[self.offsets[index] : self.offsets[index + 1]]

    @cached_property
    def _points(self) -> np.ndarray:
        return map_values(self.folder / "points.f32", np.float32).reshape(-1, self.columns)


def _collect(dataset: Dataset, frames: Sequence[str], spec: DataSpec, num_workers: int, folder: Path) -> None:
    parts, sizes = [], [np.zeros(1, np.int64)]
    with (folder / "points.f32").open("wb") as file:
        for boxes, counts, points in parallel_map(
            partial(_cut_out, dataset, spec), frames, num_workers, "Collecting objects"
        ):
            parts.append(boxes)
            sizes.append(counts)
            file.write(points.tobytes())
    save_arrays(folder, Boxes.concatenate(parts).to_arrays() | {"offsets": np.concatenate(sizes).cumsum()})


def _cut_out(dataset: Dataset, spec: DataSpec, frame: str) -> tuple[Boxes, np.ndarray, np.ndarray]:
    """A frame's objects, their point counts, and their points in that order."""
    scene = recentre(select_features(dataset.read(frame), spec), spec.recentre)
    boxes = scene.boxes or Boxes.of()
    owner = box_of_points(scene.xyz, boxes.geometry)
    inside = np.flatnonzero(owner >= 0)
    inside = inside[np.argsort(owner[inside], kind="stable")]
    objects = scene.take(inside)
    objects = replace(objects, xyz=objects.xyz - boxes.geometry[owner[inside], :3])
    counts = np.bincount(owner[inside], minlength=len(boxes))
    points = np.column_stack([objects.xyz, *objects.features.values()]).astype(np.float32)
    return boxes[counts > 0], counts[counts > 0], points
