"""Read a point cloud in any format, chosen by the file's suffix."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pcdet_lite.io.files.notices import warn_once
from pcdet_lite.io.points.bin import read_bin, refuse_misfit
from pcdet_lite.io.points.cloud import AXES, MAP_COORDINATE, PointCloud, canonical_names
from pcdet_lite.io.points.npy import read_npy
from pcdet_lite.io.points.pcd import read_pcd
from pcdet_lite.io.points.ply import read_ply
from pcdet_lite.io.points.pointcept import with_feature_files
from pcdet_lite.io.points.table import read_table
from pcdet_lite.structures import UserError


def _read_las(path: Path) -> PointCloud:
    from pcdet_lite.io.points.las import read_las  # laspy is slow to import

    return read_las(path)


_NAMED = {".pcd": read_pcd, ".ply": read_ply, ".las": _read_las, ".laz": _read_las}
_MAYBE_UNNAMED = {
    ".bin": read_bin,
    ".npy": read_npy,
    **dict.fromkeys((".txt", ".csv", ".tsv", ".xyz", ".pts", ".asc"), read_table),
}
POINT_SUFFIXES = (*_NAMED, *_MAYBE_UNNAMED)
"""The suffixes that `read_points` takes, in lower case."""


def read_points(path: str | Path, *, columns: Sequence[str] | None = None) -> PointCloud:
    """Read a point cloud. The file's suffix, one of `POINT_SUFFIXES`, selects the format.

    Args:
        path: The scan. For a Pointcept scene, its `coord.npy`.
        columns: A name for every column of a file that has no names: `.bin`, a plain `.npy`, or text with no header.
            `_` passes over a column. Files with names of their own keep them.

    Returns:
        All the file's points, in its order and its units: `.xyz` [N, 3], and `.features`, a dict of [N] columns.

    Raises:
        UserError: The file is missing, damaged or ambiguous.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if columns is not None and (isinstance(columns, str) or not set(AXES) <= set(canonical_names(path, columns))):
        raise UserError(f"data.columns is {columns}. List every column, as in data.columns=[x,y,z,intensity,ring].")
    if suffix not in POINT_SUFFIXES:
        raise UserError(f"{path} is not a point file that can be read. Use one of {', '.join(POINT_SUFFIXES)}.")
    with np.errstate(invalid="ignore", over="ignore"):  # non-finite points are ordinary
        cloud = _NAMED[suffix](path) if suffix in _NAMED else _MAYBE_UNNAMED[suffix](path, columns)
        _warn_of_rounding(path, cloud.xyz)
    return with_feature_files(path, cloud)


def read_as_trained(path: str | Path, saved: Sequence[str] | None) -> PointCloud:
    """`read_points` with a checkpoint's columns. A `.bin` that they do not fit is refused."""
    if saved is not None and Path(path).suffix.lower() == ".bin":
        with np.errstate(invalid="ignore", over="ignore"):
            refuse_misfit(Path(path), saved)
    return read_points(path, columns=saved)


def _warn_of_rounding(path: Path, xyz: np.ndarray) -> None:
    sample = np.abs(xyz[:: len(xyz) // 64 + 1]).max(axis=1)
    far = sample[sample >= MAP_COORDINATE]
    if xyz.dtype == np.float32 and len(far) > len(sample) / 2:
        warn_once(
            path,
            "float32",
            f"it holds map coordinates as float32, which has rounded them to steps of {np.spacing(far.min()):.2g}. "
            "Export the original again as LAS, or with float64 coordinates.",
        )
