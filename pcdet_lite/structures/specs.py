"""What the data tells a model, and what a model asks of the data."""

from dataclasses import dataclass
from typing import Any, Literal

Task = Literal["detection", "segmentation"]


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

    @property
    def extent(self) -> tuple[float, ...]:
        """The range in the model's frame."""
        shift = (0.0, 0.0, self.ground_height) * 2
        return tuple((bound - by) / self.length_scale for bound, by in zip(self.point_range, shift, strict=True))


@dataclass(frozen=True)
class InputSpec:
    """What a model needs of each cloud. Lengths are in the model's frame."""

    num_points: int | None = None  # exactly this many points, in random order
    grid_multiple: tuple[float, float, float] | None = None  # the batch's extent grows to a multiple of this


@dataclass(frozen=True)
class DataStats:
    """Measurements of the training split, in the data's units, from which `auto` settings are derived."""

    frames: int
    points_per_frame: float  # the median count inside the range
    class_counts: dict[str, int]  # boxes left to learn, or labelled points
    box_sizes: dict[str, tuple[float, ...]]  # each class's median l, w, h


@dataclass(frozen=True)
class Choice:
    """The value given to an `auto` setting, and why."""

    value: Any
    reason: str
