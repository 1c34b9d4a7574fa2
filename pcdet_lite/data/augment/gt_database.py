"""The database of training objects that pasting draws from."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pcdet_lite.data.cache import Mapped, cached_folder, load_arrays, map_values, save_arrays
from pcdet_lite.data.datasets.base import Dataset
from pcdet_lite.data.loading import parallel_map
from pcdet_lite.processing.crop import box_of_points
from pcdet_lite.processing.features import neutral_values
from pcdet_lite.processing.recentre import recentre
from pcdet_lite.structures import Boxes, DataSpec, Scene


class Cutouts(NamedTuple):
    """One frame's objects that hold a point."""

    boxes: Boxes  # around the cloud's centre
    centre: np.ndarray  # [3] that centre, in the file
    counts: np.ndarray  # [M] their points
    xyz: np.ndarray  # [P, 3] float32, in that order, each relative to its box's centre
    features: dict[str, np.ndarray]  # each [P]

    @classmethod
    def of(cls, scene: Scene) -> Cutouts:
        """From a scene that was recentred on its cloud."""
        boxes = scene.boxes or Boxes.of()
        owner = box_of_points(scene.xyz, boxes.geometry)
        inside = np.flatnonzero(owner >= 0)
        inside = inside[np.argsort(owner[inside], kind="stable")]
        objects, counts = scene.take(inside), np.bincount(owner[inside], minlength=len(boxes))
        xyz = (objects.xyz - boxes.geometry[owner[inside], :3]).astype(np.float32)
        return cls(boxes[counts > 0], scene.origin, counts[counts > 0], xyz, objects.features)


@dataclass(frozen=True)
class GTDatabase(Mapped):
    """Every object that holds a point, under the dataset's own class names. It stays on disk, mapped."""

    folder: Path
    spec: DataSpec

    @classmethod
    def of(
        cls, dataset: Dataset, frames: Sequence[str], spec: DataSpec, cache_dir: str | None, num_workers: int
    ) -> GTDatabase:
        cutouts = parallel_map(partial(_cut_out, dataset), frames, num_workers, "Collecting objects")
        return cls(store_objects(dataset, frames, cache_dir, cutouts), spec)

    @cached_property
    def boxes(self) -> Boxes:
        arrays = load_arrays(self.folder)
        boxes = Boxes.from_arrays(arrays)
        return (
            boxes
            if self.spec.recentre
            else replace(boxes, geometry=boxes.geometry + np.pad(arrays["centres"], ((0, 0), (0, 4))))
        )

    @cached_property
    def offsets(self) -> np.ndarray:
        return load_arrays(self.folder)["offsets"]

    def points(self, index: int) -> np.ndarray:
        """[P, 3 + F] an object's points, relative to its centre, with the spec's features."""
        first, last = self.offsets[index : index + 2]
        points = np.empty((last - first, 3 + len(self.spec.features)), np.float32)
        points[:, :3] = self._xyz[first:last]
        for column, (values, neutral) in enumerate(self._features, 3):
            own = values[first:last]
            points[:, column] = neutral if not len(own) or np.isnan(own[0]) else own
        return points

    @cached_property
    def _xyz(self) -> np.ndarray:
        return map_values(self.folder / "xyz.f32", np.float32).reshape(-1, 3)

    @cached_property
    def _features(self) -> list[tuple[np.ndarray, float]]:
        """Each feature's values, which are NaN or end early where a frame lacks it, and what stands in for them."""
        stored = load_arrays(self.folder)["feature_names"].tolist()
        return [
            (
                map_values(self.folder / f"{stored.index(name)}.f32", np.float32) if name in stored else np.zeros(0),
                value,
            )
            for name, value in neutral_values(self.spec).items()
        ]


def store_objects(dataset: Dataset, frames: Sequence[str], cache_dir: str | None, cutouts: Iterable[Cutouts]) -> Path:
    """The database's folder, which no setting bears on. `cutouts` are read only if it is not in the cache."""
    return cached_folder(cache_dir, "objects", dataset.cache_key(frames, Cutouts._fields), partial(_write, cutouts))


def _write(cutouts: Iterable[Cutouts], folder: Path) -> None:
    boxes, centres, counts, total = [], [], [np.zeros(1, np.int64)], 0
    written: dict[str, int] = {}
    for part in cutouts:
        with (folder / "xyz.f32").open("ab") as file:
            file.write(part.xyz.tobytes())
        for name, values in part.features.items():
            gap, written[name] = total - written.get(name, 0), total + len(values)
            with (folder / f"{list(written).index(name)}.f32").open("ab") as file:
                file.write(np.append(np.full(gap, np.nan), values).astype(np.float32).tobytes())
        boxes.append(part.boxes)
        centres.append(np.tile(part.centre, (len(part.boxes), 1)))
        counts.append(part.counts)
        total += len(part.xyz)
    arrays = {"offsets": np.concatenate(counts).cumsum(), "centres": np.concatenate(centres)}
    save_arrays(folder, Boxes.concatenate(boxes).to_arrays() | arrays | {"feature_names": np.array(list(written), str)})


def _cut_out(dataset: Dataset, frame: str) -> Cutouts:
    return Cutouts.of(recentre(dataset.read(frame), on_cloud=True))
