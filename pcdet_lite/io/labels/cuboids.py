"""What the labelling programs share: cuboids that may lean, which become upright boxes."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import BaseModel, Field, StringConstraints

from pcdet_lite.io.files.notices import warn_once
from pcdet_lite.io.files.text import composed
from pcdet_lite.structures import NO_TRACK, Boxes

Number = Annotated[float, Field(allow_inf_nan=False)]
Size = Annotated[float, Field(allow_inf_nan=False, gt=0)]
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1), Field(coerce_numbers_to_str=True)]

_NOTICED_TILT = np.radians(0.5)


class Vector(BaseModel):
    x: Number
    y: Number
    z: Number

    @property
    def xyz(self) -> tuple[float, float, float]:
        return self.x, self.y, self.z


class Extent(Vector):
    x: Size
    y: Size
    z: Size


class Cuboid(NamedTuple):
    name: str
    center: Sequence[float]
    size: Sequence[float]  # along its own x, y and z
    rotation: np.ndarray  # [3, 3]: its columns are its own axes
    track_id: int = NO_TRACK


def track_number(name: object) -> int:
    """A track's id from the name that a program gave it: a whole number as it is, other text as a 63-bit hash."""
    text = "" if name is None else str(name).strip()
    if text in ("", str(NO_TRACK)):
        return NO_TRACK
    if text.isdecimal() and len(text) < 19:
        return int(text)
    return int.from_bytes(hashlib.sha256(text.encode(errors="replace")).digest()[:8]) >> 1


def by_axis(values: Sequence[float]) -> dict[str, float]:
    return dict(zip("xyz", values, strict=True))


def euler_matrix(angles: Sequence[float], order: str) -> np.ndarray:
    """The product of the turns about x, y and z, in radians. The order "zyx" gives Rz · Ry · Rx."""
    (cx, cy, cz), (sx, sy, sz) = np.cos(angles), np.sin(angles)
    turns = {
        "x": [[1, 0, 0], [0, cx, -sx], [0, sx, cx]],
        "y": [[cy, 0, sy], [0, 1, 0], [-sy, 0, cy]],
        "z": [[cz, -sz, 0], [sz, cz, 0], [0, 0, 1]],
    }
    first, second, third = (np.array(turns[axis]) for axis in order)
    return first @ second @ third


def stand_upright(path: Path, cuboids: Sequence[Cuboid]) -> Boxes:
    """Keep each centre, size and heading. The axis nearest to the vertical gives the height."""
    rows, tilt = [], 0.0
    for _, center, size, rotation, _ in cuboids:
        up = 2 - int(np.abs(rotation[2, ::-1]).argmax())
        along, across = (axis for axis in range(3) if axis != up)
        yaw = np.arctan2(rotation[1, along], rotation[0, along])
        rows.append([*center, size[along], size[across], size[up], yaw])
        tilt = max(tilt, np.arccos(min(abs(rotation[2, up]), 1)))
    if tilt > _NOTICED_TILT:
        warn_once(
            path,
            "tilt",
            f"its boxes are tilted by up to {np.degrees(tilt):.1f}°. Boxes turn only about z here, so all tilted boxes "
            "in this folder are flattened: they keep their centre, size and heading.",
        )
    ids = [cuboid.track_id for cuboid in cuboids]
    names = [composed(cuboid.name) for cuboid in cuboids]
    return Boxes.of(rows, names, track_ids=ids if any(track != NO_TRACK for track in ids) else None)
