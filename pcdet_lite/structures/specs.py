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
    """The data as a model knows it. It is fixed when training starts, and saved in the checkpoint.

    Args:
        classes: The names of the classes that are learned.
        point_range: xyz min, xyz max in the data's unit, after any recentring.
        features: The input columns beside xyz.
        feature_scaling: For each feature, the mean to subtract and the spread to divide by.
        recentre: Move each cloud to its own centre first, as map coordinates need.
        ground_height: Subtracted from z, in the data's unit.
        length_scale: Then all lengths are divided by this, which gives the model's frame.
        velocity: Whether the boxes have one.
        object_diagonal: Of the large objects, seen from above. Tiles overlap by it.
        chip_range: A range around a chip's own centre, if the model learns on chips.
        class_ids: For a segmenter, how the dataset's label files number the classes.
        unlabelled_id: The id that those files give a point with no class.
        usual: The least and the most of each statistic of the training clouds. `predict` warns of input outside.
    """

    classes: tuple[str, ...]
    point_range: tuple[float, ...]
    features: tuple[str, ...] = ()
    feature_scaling: tuple[tuple[float, float], ...] = ()
    recentre: bool = False
    ground_height: float = 0.0
    length_scale: float = 1.0
    velocity: bool = False
    object_diagonal: float = 0.0
    chip_range: tuple[float, ...] | None = None
    class_ids: tuple[int, ...] = ()
    unlabelled_id: int = 0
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
    """What a model needs of each cloud. Lengths are in the model's frame.

    Args:
        num_points: Exactly this many points, in random order.
        grid_multiple: The batch's extent grows to a multiple of these x, y and z.
        cell_size: Keep one point for each occupied cell of this side.
        max_points: Then keep no more than this many.
        sphere_radius: Train on spheres of this radius, in place of whole clouds.
        any_height: Keep the points above and below the range too.
    """

    num_points: int | None = None
    grid_multiple: tuple[float, float, float] | None = None
    cell_size: float | None = None
    max_points: int | None = None
    sphere_radius: float | None = None
    any_height: bool = False

    def crop_range(self, point_range: Sequence[float]) -> tuple[float, ...]:
        """The xyz min and xyz max that a cloud is cut to, for a model with this range."""
        return (*point_range[:2], -np.inf, *point_range[3:5], np.inf) if self.any_height else tuple(point_range)


@dataclass(frozen=True)
class DataStats:
    """Measurements of the training split, in the data's unit, from which a model's `auto` settings are computed.

    Args:
        frames: The labelled frames.
        points_per_frame: The median count inside the range.
        class_counts: The boxes left to learn, or the labelled points, of each class.
        box_sizes: Each class's median l, w and h.
        objects_per_view: The mean count in a frame, or in a chip.
        measure: Runs a function on a fixed sample of the training clouds, and caches the arrays that it returns.
    """

    frames: int
    points_per_frame: float
    class_counts: dict[str, int]
    box_sizes: dict[str, tuple[float, ...]]
    objects_per_view: float = 0.0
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
