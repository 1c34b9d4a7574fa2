"""The ways in which label files differ from our box without saying so."""

from __future__ import annotations

from dataclasses import dataclass, replace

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

    def rivals(self) -> dict[str, BoxConvention]:
        """The four conventions that differ from this one in one key, by the override that selects each."""
        origin = "center" if self.box_origin == "bottom" else "bottom"
        unit = "radians" if self.yaw_unit == "degrees" else "degrees"
        swap, clockwise = not self.swap_sides, not self.yaw_clockwise
        return {
            f"data.box_origin={origin}": replace(self, box_origin=origin),
            f"data.yaw_unit={unit}": replace(self, yaw_unit=unit),
            f"data.swap_sides={str(swap).lower()}": replace(self, swap_sides=swap),
            f"data.yaw_clockwise={str(clockwise).lower()}": replace(self, yaw_clockwise=clockwise),
        }


OUR_CONVENTION = BoxConvention()
