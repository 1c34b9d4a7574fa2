"""What every point format is read into, and the one set of column names that they share."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pcdet_lite.structures import UserError

AXES = ("x", "y", "z")
MAP_COORDINATE = 2.0**16  # from here on, float32 has steps of 8 mm and more
_SYNONYMS = {
    "x": ("easting",),
    "y": ("northing",),
    "z": ("elevation",),
    "intensity": ("i", "reflectance", "reflectivity", "remission", "intensities"),
    "red": ("r", "diffuse_red"),
    "green": ("g", "diffuse_green"),
    "blue": ("b", "diffuse_blue"),
    "time": ("t", "timestamp", "time_stamp", "gps_time", "gpstime"),
    "ring": ("channel", "laser_id", "laser_number"),
}
_CANONICAL = {synonym: name for name, synonyms in _SYNONYMS.items() for synonym in synonyms}


@dataclass(frozen=True)
class PointCloud:
    """All the points of a file in its order. Missed returns are kept, so that point labels stay aligned.

    Args:
        xyz: [N, 3] in the file's units; float64 where the file holds more than float32 can, else float32.
        features: The other columns by name, each [N], with the file's own values and number type.
    """

    xyz: np.ndarray
    features: dict[str, np.ndarray]

    def __len__(self) -> int:
        return len(self.xyz)

    @classmethod
    def from_columns(cls, path: Path, names: Sequence[str], values: Iterable[np.ndarray]) -> PointCloud:
        """Gather [N] columns, named as in the file. Those named `_` are padding."""
        columns = {name: column for name, column in zip(canonical_names(path, names), values, strict=True) if name}
        if not set(AXES) <= set(columns):
            raise UserError(f"{path} needs columns named x, y and z, but its columns are [{', '.join(names)}].")
        axes = [columns.pop(axis) for axis in AXES]
        xyz = np.stack(axes, axis=1, dtype=np.result_type(np.float32, *axes))
        return cls(xyz, {name: column.astype(column.dtype.newbyteorder("=")) for name, column in columns.items()})

    @classmethod
    def from_rows(cls, path: Path, rows: np.ndarray, columns: Sequence[str] | None) -> PointCloud:
        """Name the columns of `[N, C]`, from a file that does not."""
        width = rows.shape[1]
        columns = default_columns(width) if columns is None else columns
        if width < len(AXES):
            raise UserError(f"{path} has {width} values a point, but a point needs at least x, y and z.")
        if len(columns) != width:
            raise UserError(
                f"{path} has {width} columns, but data.columns names {len(columns)}: [{', '.join(columns)}]. "
                "Name every column, with _ for one to pass over."
            )
        return cls.from_columns(path, columns, rows.T)


def default_columns(width: int) -> list[str]:
    # With six columns or more, the fourth is as often a colour or a normal.
    known = [*AXES, "intensity"] if width in (4, 5) else [*AXES]
    return known + [f"column_{index + 1}" for index in range(len(known), width)]


def plain_name(name: str) -> str:
    """`Scalar_Return Number` and `X [m]` become `return_number` and `x`."""
    without_unit = re.sub(r"[(\[]\s*(m|metres|meters|s)\s*[)\]]", "", name.lower())
    return re.sub(r"[\W_]+", "_", without_unit).strip("_").removeprefix("scalar_")


def canonical_names(path: Path, names: Sequence[str]) -> list[str]:
    """Our name for each column. A synonym keeps its own where ours is taken; padding gets an empty one."""
    result = [plain_name(name) for name in names]
    taken = set(result)
    for index, name in enumerate(result):
        if name in _CANONICAL and _CANONICAL[name] not in taken:
            result[index] = _CANONICAL[name]
            taken.add(result[index])
    named = [name for name in result if name]
    if len(set(named)) < len(named):
        raise UserError(f"{path} has two columns of one name among [{', '.join(names)}]. Rename one.")
    return result
