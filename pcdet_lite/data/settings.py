"""The keys under `data` that every dataset shares."""

from dataclasses import replace
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)
from pydantic.dataclasses import dataclass

STRICT_KEYS = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


def _as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [] if value is None else [value]


def _as_dict(value: object) -> object:
    """From `{vélo:bike}`, which the command line passes on as text."""
    if not (isinstance(value, str) and value.startswith("{")):
        return value
    pairs = (pair.rpartition(":") for pair in value.strip("{}").split(","))
    return {name.strip(" '\""): entry.strip(" '\"") for name, _, entry in pairs}


def _distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))


def _ordered(bounds: tuple[float, ...]) -> tuple[float, ...]:
    if len(bounds) != 6 or any(low >= high for low, high in zip(bounds[:3], bounds[3:], strict=True)):
        raise ValueError("a range is [x_min, y_min, z_min, x_max, y_max, z_max], each minimum below its maximum")
    return bounds


Auto = Literal["auto"]
Names = Annotated[tuple[str, ...], BeforeValidator(_as_list), AfterValidator(_distinct)]  # `Car` means `[Car]`
Range = Annotated[tuple[FiniteFloat, ...], AfterValidator(_ordered)]
Quota = Annotated[Auto | NonNegativeInt | dict[str, NonNegativeInt], BeforeValidator(_as_dict)]
Probability = Annotated[float, Field(ge=0, le=1)]
AUTO_FIRST = Field(union_mode="left_to_right")


@dataclass(frozen=True, config=STRICT_KEYS)
class Splits:
    """Each split lists sequences, frame ids, globs or list files. Empty means the dataset's own."""

    train: Names = ()
    val: Names = ()
    test: Names = ()


@dataclass(frozen=True, config=STRICT_KEYS)
class Pasting:
    quota: Quota = "auto"  # objects of a class to fill a frame up to
    min_points: PositiveInt = 5
    on_ground: bool = True  # stand objects on the road plane, or on the lowest points around them
    turn: NonNegativeFloat = 0.0  # move objects around the sensor by up to this many radians
    off_for: Probability = 0.0  # the share of the run, at its end, without pasting


@dataclass(frozen=True, config=STRICT_KEYS)
class Augmentation:
    """Lengths are multiplied by `length_scale`."""

    object_rotation: NonNegativeFloat = 0.0  # ± radians
    object_translation: NonNegativeFloat | tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat] = 0.0
    object_scale: tuple[PositiveFloat, PositiveFloat] = (1.0, 1.0)  # drawn for each side
    flip_x: Auto | Probability = 0.0
    flip_y: Auto | Probability = 0.5
    rotation: NonNegativeFloat = 0.785  # ± radians
    scale: tuple[PositiveFloat, PositiveFloat] = (0.95, 1.05)
    translation: NonNegativeFloat = 0.0  # σ in x, y and z
    stretch: tuple[PositiveFloat, PositiveFloat] = (1.0, 1.0)  # a further scale, drawn for each axis
    noise: NonNegativeFloat = 0.0  # σ for each point
    drop_features: Probability = 0.0  # of setting all of an example's features to 0

    @property
    def object_spread(self) -> tuple[float, ...]:
        """The σ of an object's shift along each axis that it moves on. One number stands for x and y."""
        spread = self.object_translation
        return (spread, spread) if not isinstance(spread, tuple) else spread if spread[2] else spread[:2]

    def scaled(self, factor: float) -> Self:
        """These settings with their lengths multiplied by `factor`."""
        x, y, z, *_ = (factor * spread for spread in (*self.object_spread, 0.0))
        return replace(
            self, object_translation=(x, y, z), translation=factor * self.translation, noise=factor * self.noise
        )


@dataclass(frozen=True, config=STRICT_KEYS)
class DataSettings:
    """The keys under `data` that every dataset has. Each `auto` is computed from the training split.

    Args:
        splits: For `train`, `val` and `test`: sequences, frame ids, globs or list files. Empty is the dataset's own.
        classes: The classes to learn. Boxes of other classes are dropped.
        class_map: Renames and merges classes, such as `{"Van": "Car"}`.
        ignore: Classes that count neither as objects nor as background.
        features: The input columns beside xyz, such as `intensity`.
        feature_scaling: For each feature, the mean to subtract and the spread to divide by.
        point_range: `[x_min, y_min, z_min, x_max, y_max, z_max]` in the data's units, after any recentring.
        recentre: Move each cloud to its own centre, as map coordinates need.
        ground_height: Subtracted from z, in the data's units.
        length_scale: Then all lengths are divided by this. Both are undone on output.
        chips: Train a detector on square windows around the objects, in place of whole scans.
        chip_size: The side of a chip, in the data's units.
        negative_chips: Chips with no object, for each frame and epoch.
        mine_every: Epochs between searches for false positives to put negative chips on. 0 is never.
        paste: Ground-truth sampling: `quota`, `min_points`, `on_ground`, `turn` and `off_for`.
        augment: Flips, turns, scales and noise. conf/shared_data.yaml lists them with their units.
        sampler: `uniform`, or `balanced` to draw each class equally often.
        batch_size: Examples on each device.
        epoch_size: Examples in an epoch, over all devices. None is the sampler's own length.
        num_workers: Loader processes for each device.
        cache_dir: For statistics and pasted objects. None is the user's cache folder.
    """

    splits: Splits = Splits()
    classes: Annotated[Auto | Names, AUTO_FIRST] = "auto"
    class_map: Annotated[dict[str, str] | None, BeforeValidator(_as_dict)] = None
    ignore: Names = ()
    features: Annotated[Auto | Names, AUTO_FIRST] = "auto"
    feature_scaling: Auto | dict[str, tuple[float, PositiveFloat]] = "auto"
    point_range: Auto | Range = "auto"
    recentre: Auto | bool = False
    ground_height: Auto | float = 0.0
    length_scale: Auto | PositiveFloat = 1.0
    chips: Auto | bool = "auto"
    chip_size: Auto | PositiveFloat = "auto"
    negative_chips: Auto | NonNegativeInt = "auto"
    mine_every: NonNegativeInt = 2
    paste: Pasting = Pasting()
    augment: Augmentation = Augmentation()
    sampler: Literal["uniform", "balanced"] = "uniform"
    batch_size: PositiveInt = 4
    epoch_size: PositiveInt | None = None
    num_workers: Auto | NonNegativeInt = "auto"
    cache_dir: str | None = None
