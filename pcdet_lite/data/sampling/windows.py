"""The training frames on disk, sorted by place, so that reading a window costs the same in a scene of any size."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from pcdet_lite.data.cache import Mapped, cached_folder, load_arrays, map_values, save_arrays
from pcdet_lite.data.datasets.base import Dataset
from pcdet_lite.data.loading import parallel_map
from pcdet_lite.data.stats.summary import read_checked
from pcdet_lite.processing.grid_index import column_keys, rows_within
from pcdet_lite.processing.model_input import select_features
from pcdet_lite.processing.recentre import recentre
from pcdet_lite.structures import Boxes, DataSpec, Scene
from pcdet_lite.structures.geometry import in_range

CHUNK = 1 << 22  # points written at a time


@dataclass(frozen=True)
class WindowIndex(Mapped):
    """The points in range, recentred, and the boxes under the dataset's own names. Both are mapped from the cache."""

    folder: Path
    features: tuple[str, ...]
    side: float  # of a column

    @classmethod
    def of(
        cls, dataset: Dataset, frames: Sequence[str], spec: DataSpec, side: float, cache_dir: str | None, workers: int
    ) -> WindowIndex:
        key = dataset.cache_key(frames, spec.features, spec.recentre, spec.point_range, side)
        folder = cached_folder(cache_dir, "windows", key, partial(_write, dataset, frames, spec, side, workers))
        return cls(folder, spec.features, side)

    def read(self, frame: int, centre: np.ndarray, reach: float) -> Scene:
        """The points within `reach` of `centre` [2] along x and y, and every box that may touch that square."""
        arrays = self._arrays
        points = arrays["points"].take(self._rows("point", frame, centre, reach), axis=0)
        points = points[(np.abs(points[:, :2] - centre) <= reach).all(axis=1)]
        boxes = Boxes.from_arrays(arrays)[self._rows("box", frame, centre, reach + arrays["box_radii"][frame])]
        return Scene(
            str(arrays["frames"][frame]),
            points[:, :3].copy(),
            dict(zip(self.features, points[:, 3:].T.copy(), strict=True)),
            boxes,
            origin=arrays["origins"][frame].copy(),
        )

    def _rows(self, kind: str, frame: int, centre: np.ndarray, reach: float) -> np.ndarray:
        start, end = self._arrays[f"{kind}_offsets"][frame : frame + 2]
        return start + rows_within(self._arrays[f"{kind}_keys"][start:end], self.side, centre - reach, centre + reach)

    @cached_property
    def _arrays(self) -> dict[str, np.ndarray]:
        points = map_values(self.folder / "points.f32", np.float32).reshape(-1, 3 + len(self.features))
        keys = map_values(self.folder / "keys.i64", np.int64)
        return load_arrays(self.folder) | {"points": points, "point_keys": keys}


def _write(dataset: Dataset, frames: Sequence[str], spec: DataSpec, side: float, workers: int, folder: Path) -> None:
    boxes, origins, counts = [], [], []
    with (folder / "points.f32").open("wb") as point_file, (folder / "keys.i64").open("wb") as key_file:
        for scene in parallel_map(partial(_read, dataset, spec), frames, workers, "Indexing the scenes"):
            keys = column_keys(scene.xyz, side)
            order = np.argsort(keys, kind="stable")
            order = order[in_range(scene.xyz, spec.point_range)[order]]
            for rows in np.split(order, range(CHUNK, len(order), CHUNK)):
                part = scene.take(rows)
                point_file.write(np.column_stack([part.xyz, *part.features.values()]).astype(np.float32).tobytes())
                key_file.write(keys[rows].tobytes())
            own = scene.boxes or Boxes.of()
            boxes.append(own[np.argsort(column_keys(own.geometry, side), kind="stable")])
            origins.append(scene.origin)
            counts.append(len(order))
    every = Boxes.concatenate(boxes)
    index = {
        "frames": np.array(frames),
        "origins": np.array(origins),
        "point_offsets": np.cumsum([0, *counts]),
        "box_offsets": np.cumsum([0, *map(len, boxes)]),
        "box_keys": column_keys(every.geometry, side),
        "box_radii": np.array([np.hypot(*own.geometry[:, 3:5].T).max(initial=0) / 2 for own in boxes]),
    }
    save_arrays(folder, every.to_arrays() | index)


def _read(dataset: Dataset, spec: DataSpec, frame: str) -> Scene:
    return recentre(select_features(read_checked(dataset, frame), spec.features), spec.recentre)
