"""One cached pass over the training split. Whatever the settings, statistics and checks start from it."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import partial

import numpy as np

from pcdet_lite.data.augment.gt_database import Cutouts, store_objects
from pcdet_lite.data.cache import cached_arrays
from pcdet_lite.data.datasets.base import Dataset
from pcdet_lite.data.loading import parallel_map
from pcdet_lite.data.stats.label_fit import box_contents, checksum, label_coherence
from pcdet_lite.processing.cloud_stats import CloudStats
from pcdet_lite.processing.recentre import drop_missed, move_origin
from pcdet_lite.structures import Boxes, Scene, UserError
from pcdet_lite.structures.integers import ceil_div

SAMPLED_POINTS = 200_000  # over the whole split

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class SplitSummary:
    """Flat arrays over F frames, their M boxes, and a sample of S points. Positions are the files' own."""

    centres: np.ndarray  # [F, 3] the middle and the ground of each cloud
    widths: np.ndarray  # [F] see CloudStats
    heights: np.ndarray  # [F]
    point_counts: np.ndarray  # [F] real returns
    missed_counts: np.ndarray  # [F] points with NaN, or at 0, 0, 0
    checksums: np.ndarray  # [F] of the coordinates
    has_boxes: np.ndarray  # [F] bool: labelled, even if with no object
    has_point_labels: np.ndarray  # [F] bool
    label_counts: np.ndarray  # [F, the dataset's point classes]
    label_coherence: np.ndarray  # [F] see label_fit
    box_names: np.ndarray  # [names] str
    box_name_index: np.ndarray  # [M] into box_names
    box_frames: np.ndarray  # [M]
    box_geometry: np.ndarray  # [M, 7]
    box_ignore: np.ndarray  # [M] bool
    box_has_velocity: np.ndarray  # [M] bool
    box_point_counts: np.ndarray  # [M] see label_fit, as for the next two
    box_fill: np.ndarray  # [M]
    box_points_below: np.ndarray  # [M]
    feature_names: np.ndarray  # [features] str: those that every frame with points has
    feature_levels: np.ndarray  # [F, features] see CloudStats
    sample_frames: np.ndarray  # [S]
    sample_xyz: np.ndarray  # [S, 3]
    sample_features: np.ndarray  # [S, features]

    @classmethod
    def of(
        cls, dataset: Dataset, frames: Sequence[str], cache_dir: str | None, num_workers: int, pasting: bool = False
    ) -> SplitSummary:
        """With `pasting`, the same pass fills the database of objects."""
        key = dataset.cache_key(frames, [field.name for field in fields(cls)])
        store = partial(store_objects, dataset, frames, cache_dir) if pasting else None
        return cls(**cached_arrays(cache_dir, "survey", key, partial(_measure, dataset, frames, num_workers, store)))

    def points(self, recentred: bool) -> np.ndarray:
        """[S, 3] the sampled points, as the range sees them."""
        return self.sample_xyz - self.centres[self.sample_frames] if recentred else self.sample_xyz

    def box_centres(self, recentred: bool) -> np.ndarray:
        """[M, 3] the boxes' centres, as the range sees them."""
        return self.box_geometry[:, :3] - self.centres[self.box_frames] if recentred else self.box_geometry[:, :3]


def read_checked(dataset: Dataset, frame: str) -> Scene:
    """Read a frame, and refuse labels that would turn a loss into NaN."""
    scene = dataset.read(frame)
    if scene.boxes is not None:
        geometry = scene.boxes.geometry
        if (bad := np.flatnonzero(~np.isfinite(geometry).all(axis=1) | (geometry[:, 3:6] <= 0).any(axis=1))).size:
            raise UserError(
                f"Box {bad[0] + 1} of frame {frame} is {geometry[bad[0]].tolist()}.\n"
                "A box needs finite numbers and sizes above zero: correct its label."
            )
    return scene


def _measure(
    dataset: Dataset, frames: Sequence[str], num_workers: int, store: Callable[[Iterator[Cutouts]], object] | None
) -> Arrays:
    measure, measured = partial(_measure_frame, dataset, ceil_div(SAMPLED_POINTS, len(frames)), bool(store)), []

    def cutouts() -> Iterator[Cutouts]:
        for *values, objects in parallel_map(measure, frames, num_workers, "Measuring the data"):
            measured.append(values)
            if objects is not None:
                yield objects

    stream = cutouts()
    if store:
        store(stream)
    deque(stream, maxlen=0)  # what the database has not read
    rows, features, levels = zip(*measured, strict=True)
    arrays = {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}
    arrays["box_names"], arrays["box_name_index"] = np.unique(arrays["box_names"], return_inverse=True)
    arrays["box_frames"] = np.repeat(np.arange(len(rows)), [len(row["box_names"]) for row in rows])
    arrays["sample_frames"] = np.repeat(np.arange(len(rows)), [len(row["sample_xyz"]) for row in rows])

    filled = [columns for columns, row in zip(features, rows, strict=True) if len(row["sample_xyz"])] or features[:1]
    names = [name for name in filled[0] if all(name in columns for columns in filled)]
    columns = [np.concatenate([columns[name] for columns in filled]) for name in names]
    arrays["feature_names"] = np.array(names, str)
    arrays["feature_levels"] = np.array([[frame.get(name, 0.0) for name in names] for frame in levels])
    arrays["sample_features"] = np.array(columns, np.float64).reshape(len(names), len(arrays["sample_xyz"])).T
    return arrays


def _measure_frame(
    dataset: Dataset, sampled: int, pasting: bool, frame: str
) -> tuple[Arrays, Arrays, dict[str, float], Cutouts | None]:
    """This frame's part of each array, by name its sampled features and their levels, and its objects."""
    raw = read_checked(dataset, frame)
    scene = drop_missed(raw)
    cloud = CloudStats.of(scene)
    boxes = scene.boxes or Boxes.of()
    local = move_origin(scene, cloud.centre)
    labels = np.zeros(0, int) if scene.point_labels is None else scene.point_labels
    sample = scene.take(np.random.default_rng(0).choice(len(scene), min(sampled, len(scene)), replace=False))
    return (
        {
            "centres": cloud.centre[None],
            "widths": np.array([cloud.width]),
            "heights": np.array([cloud.height]),
            "point_counts": np.array([len(scene)]),
            "missed_counts": np.array([len(raw) - len(scene)]),
            "checksums": np.array([checksum(scene.xyz)]),
            "label_coherence": np.array([label_coherence(local.xyz, labels, cloud.width)]),
            "has_boxes": np.array([scene.boxes is not None]),
            "has_point_labels": np.array([scene.point_labels is not None]),
            "label_counts": np.bincount(labels[labels >= 0], minlength=len(dataset.point_classes))[None],
            "box_names": boxes.names,
            "box_geometry": boxes.geometry,
            "box_ignore": boxes.ignore,
            "box_has_velocity": np.isfinite(boxes.velocity).all(axis=1),
            **box_contents(local.xyz, (local.boxes or boxes).geometry),
            "sample_xyz": sample.xyz.astype(np.float64),
        },
        sample.features,
        cloud.levels,
        Cutouts.of(local) if pasting else None,
    )
