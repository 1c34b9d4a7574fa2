"""A few training clouds, always the same, on which a model can measure what it needs to know."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from pcdet_lite.data.cache import cached_arrays
from pcdet_lite.data.datasets.base import Dataset
from pcdet_lite.data.loading import parallel_map
from pcdet_lite.processing.recentre import recentre
from pcdet_lite.structures import DataSpec
from pcdet_lite.structures.geometry import in_range
from pcdet_lite.structures.integers import ceil_div
from pcdet_lite.structures.specs import Measurement

SAMPLE_FRAMES = 8
MOST_POINTS = 1_000_000  # of one cloud


def measure_sample(
    dataset: Dataset, frames: Sequence[str], spec: DataSpec, cache_dir: str | None, measurement: Measurement
) -> dict[str, np.ndarray]:
    """What `measurement` finds on some of these frames, each of which has points in range. It is cached."""
    sample = frames[:: ceil_div(len(frames), SAMPLE_FRAMES)]
    clouds = parallel_map(partial(_read_cloud, dataset, spec), sample, 0, "Calibrating")
    key = dataset.cache_key(sample, spec.recentre, spec.point_range, spec.extent, measurement)
    return cached_arrays(cache_dir, "calibration", key, lambda: measurement(list(clouds)))


def measure_clouds(clouds: Sequence[np.ndarray], spec: DataSpec, measurement: Measurement) -> dict[str, np.ndarray]:
    """What `measurement` finds on clouds that are at hand, as chips are."""
    return dict(measurement([_in_model_frame(xyz, spec) for xyz in clouds]))


def _read_cloud(dataset: Dataset, spec: DataSpec, frame: str) -> np.ndarray:
    """[N, 3] in the model's frame. Of a large cloud we take one patch, as thinning would change its density."""
    xyz = recentre(dataset.read(frame), spec.recentre).xyz
    xyz = xyz[in_range(xyz, spec.point_range)]
    if len(xyz) > MOST_POINTS:
        distances = np.hypot(*(xyz[:, :2] - xyz[len(xyz) // 2, :2]).T)
        xyz = xyz[np.sort(np.argpartition(distances, MOST_POINTS)[:MOST_POINTS])]
    return _in_model_frame(xyz, spec)


def _in_model_frame(xyz: np.ndarray, spec: DataSpec) -> np.ndarray:
    return (xyz - np.array([0, 0, spec.ground_height], np.float32)) / np.float32(spec.length_scale)
