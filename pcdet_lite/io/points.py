"""Read a point cloud in any format, chosen by the file's suffix."""

from collections.abc import Sequence
from pathlib import Path

from pcdet_lite.io.bin import read_bin
from pcdet_lite.io.cloud import AXES, PointCloud, plain_name
from pcdet_lite.io.npy import read_npy
from pcdet_lite.structures import UserError

_READERS = {".bin": read_bin, ".npy": read_npy}
POINT_SUFFIXES = tuple(_READERS)


def read_points(path: str | Path, *, columns: Sequence[str] | None = None) -> PointCloud:
    """Read `.xyz [N, 3]` and `.features`, a dict of named [N] columns.

    `columns` names all the columns of a file that does not name them itself: `.bin`, a plain `.npy`, or text with no
    header. Files with names of their own keep them.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if columns is not None and not set(AXES) <= {plain_name(name) for name in columns}:
        raise UserError(f"data.columns is {columns}. List every column, as in data.columns=[x,y,z,intensity,ring].")
    if suffix not in POINT_SUFFIXES:
        raise UserError(f"{path} is not a point file that can be read. Use one of {', '.join(POINT_SUFFIXES)}.")
    return _READERS[suffix](path, columns)
