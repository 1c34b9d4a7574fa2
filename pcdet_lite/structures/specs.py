"""What the data tells a model, and what a model asks of the data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

Task = Literal["detection", "segmentation"]
# From [N, 3] clouds in the model's frame to named arrays. Its `repr` is its key in the cache.
Measurement = Callable[[Sequence[np.ndarray]], Mapping[str, np.ndarray]]


@dataclass(frozen=True)
class DataSpec:
    """The data as a model knows it. It is fixed when training starts and travels in the checkpoint."""

    classes: tuple[str, ...]
    point_range: tuple[float, ...]  # xyz min, xyz max, in the data's units, after any recentring
    features: tuple[str, ...] = ()
    feature_scaling: tuple[tuple[float, float], ...] = ()  # a mean and a spread for each feature
    recentre: bool = False  # move each cloud to its own centre first, as map coordinates need
    ground_height: float = 0.0  # taken from z...
    length_scale: float = 1.0  # ...before all lengths are divided by this
    velocity: bool = False  # whether the boxes have one
    object_diagonal: float = 0.0  # of the large objects, seen from above; tiles overlap by it
    chip_range: tuple[float, ...] | None = None  # around a chip's own centre, if the model learns on chips
    class_ids: tuple[int, ...] = ()  # segmentation: how the dataset's label files number the classes...
    unlabelled_id: int = 0  # ...and a point that has none
    # The least and the most that the training clouds measure, by trait. Prediction compares its input with them.
    usual: dict[str, tuple[float, float]] = field(default_factory=dict, compare=False)

    @property
    def view(self) -> tuple[float, ...]:
        """The range that the model sees at once."""
        return self.chip_range or self.point_range

    @property
    def extent(self) -> tuple[float, ...]:
        """The view in the model's frame."""
        shift = (0.0, 0.0, self.ground_height) * 2
        return tuple((bound - by) / self.length_scale for bound, by in zip(self.view, shift, strict=True))


@dataclass(frozen=True)
class InputSpec:
    """What a model needs of each cloud. Lengths are in the model's frame."""

    num_points: int | None = None  # exactly this many points, in random order
    grid_multiple: tuple[float, float, float] | None = None  # the batch's extent grows to a multiple of this
    cell_size: float | None = None  # one point for each occupied cell of this side...
    max_points: int | None = None  # ...and then no more than this many
    sphere_radius: float | None = None  # spheres of this radius, in place of whole clouds


@dataclass(frozen=True)
class DataStats:
    """Measurements of the training split, in the data's units, from which `auto` settings are derived."""

    frames: int
    points_per_frame: float  # the median count inside the range
    class_counts: dict[str, int]  # boxes left to learn, or labelled points
    box_sizes: dict[str, tuple[float, ...]]  # each class's median l, w, h
    objects_per_view: float = 0.0  # the mean of a frame, or of a chip
    # Runs a model's own measurement on a fixed sample of the training clouds, and caches the result.
    measure: Callable[[Measurement], Mapping[str, np.ndarray]] | None = field(default=None, repr=False, compare=False)


@dataclass(frozen=True)
class Choice:
    """The value given to an `auto` setting, and why.

    Args:
        value: In plain types, as it would be typed in an override.
        reason: A phrase that is printed after it.
        is_length: The value holds lengths in the model's frame, so it is also printed in the data's unit.
    """

    value: Any
    reason: str
    is_length: bool = False
