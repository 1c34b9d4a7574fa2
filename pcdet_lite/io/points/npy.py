"""NumPy's `.npy`: a plain `[N, C]` array, or a structured one with named fields."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from tokenize import TokenError

import numpy as np

from pcdet_lite.io.files.binary import open_file
from pcdet_lite.io.files.limits import MAX_COLUMNS, check_point_count
from pcdet_lite.io.points.cloud import PointCloud
from pcdet_lite.structures import UserError


def map_array(path: Path) -> np.ndarray:
    """The array as a read-only view of the file: nothing is allocated or unpickled, whatever the header claims."""
    with open_file(path), warnings.catch_warnings(action="ignore"):
        try:
            array = np.asarray(np.lib.format.open_memmap(path, mode="r"))
        except (ValueError, TypeError, OverflowError, SyntaxError, TokenError) as error:
            raise UserError(
                f"{path} is cut short, or is not an array of numbers ({error}). Save it again with numpy.save."
            ) from None
    check_point_count(path, len(np.atleast_1d(array)))
    return array


def read_npy(path: Path, columns: Sequence[str] | None) -> PointCloud:
    array = map_array(path)
    if fields := array.dtype.names:
        array = array.reshape(-1)
        names = [name for name in fields if array.dtype[name].kind in "fiub"]
        return PointCloud.from_columns(path, names, (array[name] for name in names))
    if array.shape == (0,):
        array = np.zeros((0, len(columns) if columns else 4), np.float32)
    if array.ndim != 2 or array.dtype.kind not in "fiu" or array.shape[1] > MAX_COLUMNS:
        raise UserError(
            f"{path} holds {array.dtype} of shape {list(array.shape)}. Save numbers of shape [points, columns]."
        )
    return PointCloud.from_rows(path, array, columns)
