"""Files of bare numbers, with no header."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import DTypeLike

from pcdet_lite.io.files.limits import check_point_count
from pcdet_lite.structures import UserError


@contextmanager
def open_file(path: Path) -> Iterator[BinaryIO]:
    """Open a user's file for reading bytes. One that is missing or unreadable is a UserError."""
    try:
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror or error}.") from None


def bytes_left(file: BinaryIO) -> int:
    return Path(file.name).stat().st_size - file.tell()


def read_rows(path: str | Path, columns: int, dtype: DTypeLike = np.float32) -> np.ndarray:
    """[N, columns], one row a point. A file of zero bytes has no rows."""
    path, dtype = Path(path), np.dtype(dtype)
    with open_file(path) as file:
        size = bytes_left(file)
        count, rest = divmod(size, columns * dtype.itemsize)
        if rest:
            raise UserError(
                f"{path} has {size:,} bytes, which is no whole number of points of {columns} × {dtype}. "
                "It is cut short, or has another layout. Copy or export it again."
            )
        check_point_count(path, count)
        return np.fromfile(file, dtype, count * columns).reshape(count, columns)
