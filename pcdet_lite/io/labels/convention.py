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
}


@dataclass(frozen=True)
class BoxConvention:
    """Each field is the key of the same name under `data`."""

    box_origin: str = "center"
    yaw_unit: str = "auto"  # radians, unless the format says otherwise
    swap_sides: bool = False  # the file gives the width before the length
    yaw_clockwise: bool = False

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
        return [
            f"data.{key}={str(value).lower()}" for key, value in vars(self).items() if value not in (ours[key], "auto")
        ]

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
