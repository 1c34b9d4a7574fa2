"""The ways in which label files differ from our box without saying so."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from pcdet_lite.structures import Boxes, UserError

_CHOICES: dict[str, tuple[object, ...]] = {
    "box_origin": ("center", "bottom"),
    "yaw_unit": ("auto", "radians", "degrees"),
    "swap_sides": (False, True),
    "yaw_clockwise": (False, True),
    "kitti_lines": ("auto", "lidar", "lidar_hwl", "lidar_lwh"),
}


@dataclass(frozen=True)
class BoxConvention:
    """What a text file of boxes does not say about itself. Each argument is the key of that name under `data`.

    Args:
        box_origin: Where z lies in a box: `center` or `bottom`.
        yaw_unit: `radians` or `degrees`. `auto` is radians, unless the format says otherwise.
        swap_sides: The width comes before the length.
        yaw_clockwise: The yaw grows from +x towards -y.
        kitti_lines: `lidar` reads KITTI's 15 columns in the scan's own frame. `lidar_hwl` and `lidar_lwh` also state
            the order of the sizes. `auto` reads them only where labelCloud's `_classes.json` says that they are so.
    """

    box_origin: str = "center"
    yaw_unit: str = "auto"
    swap_sides: bool = False
    yaw_clockwise: bool = False
    kitti_lines: str = "auto"

    def __post_init__(self) -> None:
        for key, choices in _CHOICES.items():
            if getattr(self, key) not in choices:
                allowed = " or ".join(str(choice).lower() for choice in choices)
                raise UserError(f"data.{key} is {getattr(self, key)!r}. Set it to {allowed}.")

    def apply(self, boxes: Boxes) -> Boxes:
        """Turn boxes that were written in this convention into ours."""
        geometry = boxes.geometry.copy()
        if self.box_origin == "bottom":
            geometry[:, 2] += geometry[:, 5] / 2
        if self.swap_sides:
            geometry[:, [3, 4]] = geometry[:, [4, 3]]
        if self.yaw_unit == "degrees":
            geometry[:, 6] = np.radians(geometry[:, 6])
        if self.yaw_clockwise:
            geometry[:, 6] *= -1
        return replace(boxes, geometry=geometry)

    def departures(self) -> list[str]:
        """The overrides that make `apply` change a box."""
        ours = {"box_origin": "center", "yaw_unit": "radians", "swap_sides": False, "yaw_clockwise": False}
        values = {key: getattr(self, key) for key in ours}
        return [f"data.{key}={str(value).lower()}" for key, value in values.items() if value not in (ours[key], "auto")]

    def rivals(self) -> dict[str, BoxConvention]:
        """The 15 conventions that differ from this one, fewest changes first, by the overrides that select each."""
        others: dict[str, Any] = {
            "box_origin": "center" if self.box_origin == "bottom" else "bottom",
            "yaw_unit": "radians" if self.yaw_unit == "degrees" else "degrees",
            "swap_sides": not self.swap_sides,
            "yaw_clockwise": not self.yaw_clockwise,
        }
        return {
            " ".join(f"data.{key}={str(value).lower()}" for key, value in changes): replace(self, **dict(changes))
            for count in range(1, len(others) + 1)
            for changes in combinations(others.items(), count)
        }


OUR_CONVENTION = BoxConvention()
