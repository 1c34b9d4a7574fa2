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
from pcdet_lite.processing.features import neutral_values, select_features
from pcdet_lite.processing.grid_index import column_keys, rows_within
from pcdet_lite.processing.recentre import recentre
from pcdet_lite.structures import Boxes, DataSpec, Scene
from pcdet_lite.structures.geometry import in_range

CHUNK = 1 << 22  # points written at a time


@dataclass(frozen=True)
class WindowIndex(Mapped):
    """The points in range, recentred, with the labels under the dataset's own names. All are mapped from the cache."""

    folder: Path
    features: tuple[str, ...]
    side: float  # of a column
    point_labels: bool  # whether it holds them

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        frames: Sequence[str],
        spec: DataSpec,
        side: float,
        cache_dir: str | None,
        workers: int,
        point_labels: bool = False,
    ) -> WindowIndex:
        """Build the index, or find it in the cache. With `point_labels`, every frame must have them."""
        key = dataset.cache_key(frames, neutral_values(spec), spec.recentre, spec.point_range, side, point_labels)
        fill = partial(_write, dataset, frames, spec, side, workers, point_labels)
        return cls(cached_folder(cache_dir, "windows", key, fill), spec.features, side, point_labels)

    def read(self, frame: int, centre: np.ndarray, reach: float) -> Scene:
        """The points within `reach` of `centre` [2] along x and y, and every box that may touch that square."""
        arrays, rows = self._arrays, self._rows("point", frame, centre, reach)
        points = arrays["points"].take(rows, axis=0)
        inside = (np.abs(points[:, 0] - centre[0]) <= reach) & (np.abs(points[:, 1] - centre[1]) <= reach)
        points = points.compress(inside, axis=0)
        boxes = Boxes.from_arrays(arrays)[self._rows("box", frame, centre, reach + arrays["box_radii"][frame])]
        return Scene(
            str(arrays["frames"][frame]),
            points[:, :3].copy(),
            dict(zip(self.features, points[:, 3:].T.copy(), strict=True)),
            boxes,
            arrays["point_labels"].take(rows[inside]) if self.point_labels else None,
            origin=arrays["origins"][frame].copy(),
        )

    def _rows(self, kind: str, frame: int, centre: np.ndarray, reach: float) -> np.ndarray:
        start, end = self._arrays[f"{kind}_offsets"][frame : frame + 2]
        return start + rows_within(self._arrays[f"{kind}_keys"][start:end], self.side, centre - reach, centre + reach)

    @cached_property
    def _arrays(self) -> dict[str, np.ndarray]:
        points = map_values(self.folder / "points.f32", np.float32).reshape(-1, 3 + len(self.features))
        keys = map_values(self.folder / "keys.i64", np.int64)
        labels = map_values(self.folder / "labels.i16", np.int16)
        return load_arrays(self.folder) | {"points": points, "point_keys": keys, "point_labels": labels}


def read_recentred(dataset: Dataset, spec: DataSpec, frame: str) -> Scene:
    """Read a whole frame with the model's features, in the coordinates that windows are given in."""
    return recentre(select_features(read_checked(dataset, frame), spec), spec.recentre)


def _write(
    dataset: Dataset, frames: Sequence[str], spec: DataSpec, side: float, workers: int, point_labels: bool, folder: Path
) -> None:
    boxes, origins, counts = [], [], []
    with (
        (folder / "points.f32").open("wb") as point_file,
        (folder / "keys.i64").open("wb") as key_file,
        (folder / "labels.i16").open("wb") as label_file,
    ):
        for scene in parallel_map(partial(read_recentred, dataset, spec), frames, workers, "Indexing the scenes"):
            keys = column_keys(scene.xyz, side)
            order = np.argsort(keys, kind="stable")
            order = order[in_range(scene.xyz, spec.point_range)[order]]
            for rows in np.split(order, range(CHUNK, len(order), CHUNK)):
                part = scene.take(rows)
                point_file.write(np.column_stack([part.xyz, *part.features.values()]).astype(np.float32).tobytes())
                key_file.write(keys[rows].tobytes())
                if point_labels:
                    label_file.write(np.asarray(part.point_labels, np.int16).tobytes())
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
