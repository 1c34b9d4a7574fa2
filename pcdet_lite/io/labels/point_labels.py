"""A class id for each point: as binary numbers, as `.npy`, or as text with one id a line."""

import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pcdet_lite.io.files.atomic import atomic_write
from pcdet_lite.io.files.binary import bytes_left, open_file, read_rows
from pcdet_lite.io.files.limits import check_point_count
from pcdet_lite.io.files.notices import warn_once
from pcdet_lite.io.files.text import is_number, iter_lines, open_text
from pcdet_lite.io.labels.labelcloud import read_settings
from pcdet_lite.io.points.npy import map_array
from pcdet_lite.structures import UNLABELLED, UserError

POINT_LABEL_SUFFIXES = (".label", ".labels", ".seg", ".npy", ".bin")
NO_LABEL = 0xFFFF  # the id of a point that has no class
_WIDE_TYPES = {2: ("<i2", "<i2"), 4: ("<i4", "<f4"), 8: ("<i8", "<f8")}  # by bytes a point: whole, and floating


@dataclass(frozen=True)
class PointLabels:
    ids: np.ndarray  # [N] int32, the file's own
    names: dict[int, str]  # empty where nothing names the ids


def read_point_labels(path: str | Path, point_count: int | None = None) -> PointLabels:
    """Read the labels, and check that there is one for each of the scan's `point_count` points.

    A `.bin` does not record its number type, so it needs the count unless it has one byte a point.
    """
    path = Path(path)
    suffix, names = path.suffix.lower(), class_names(path)
    if suffix == ".npy":
        values = map_array(path)
    elif suffix == ".bin":
        values = _read_binary(path, point_count, signed=bool(names))
    elif suffix == ".label" and not _is_text(path):
        values = read_rows(path, 1, "<u4") & 0xFFFF  # the upper half is the instance
    else:
        values = _read_text(path)
    ids = class_ids(path, values)
    if point_count is not None and len(ids) != point_count:
        raise UserError(
            f"{path} has {len(ids):,} labels, but its scan has {point_count:,} points. Label the same points in the "
            "same order: as uint32 in .label, as 1, 2, 4 or 8 bytes a point in .bin, in .npy, or as one id a line."
        )
    return PointLabels(ids, names)


def class_names(path: Path) -> dict[int, str]:
    """The names that labelCloud gave the ids of a `.bin`, in its folder or the one above."""
    if path.suffix.lower() != ".bin":
        return {}
    classes = read_settings(path.parent).classes or read_settings(path.parent.parent).classes
    return {entry.id: entry.name for entry in classes}


def _read_binary(path: Path, point_count: int | None, signed: bool) -> np.ndarray:
    with open_file(path) as file:
        width, rest = divmod(bytes_left(file), point_count) if point_count else (1, 0)
    if width in _WIDE_TYPES and not rest:
        whole, floating = _WIDE_TYPES[width]
        values = read_rows(path, 1, whole)
        if values.max() >= 0x3F << (8 * width - 8):  # the bits of 1.0 and up
            return values.view(floating)
        if values.max() > NO_LABEL:
            warn_once(path, "ids", "it has ids above 65535. If their upper half is an instance, rename it to .label.")
        return values
    values = read_rows(path, 1, np.int8 if signed else np.uint8).astype(np.int16)
    return np.where(values == 255, UNLABELLED, values)


def _is_text(path: Path) -> bool:
    with open_file(path) as file:
        start = file.read(4096)
    return b"\0" not in start and (b"\n" in start or b"\r" in start)


def _read_text(path: Path) -> np.ndarray:
    """NumPy reads a bare column fast. Titles, quotes and mistakes go line by line."""
    first = next((line for line in iter_lines(path) if is_number(line.fields[0])), None)
    if first is None:
        return np.zeros(0)
    try:
        with open_text(path) as file, warnings.catch_warnings(action="ignore"):
            values = np.loadtxt(file, skiprows=first.number - 1, ndmin=2)
    except ValueError:
        values = np.zeros((0, 0))
    if values.shape[1] != 1:
        ids = []
        for line in iter_lines(path):
            if line.number >= first.number:
                if not is_number(cell := line.text.strip('",; \t')):
                    raise line.error(f"{line.text[:40]!r} is no class id. Write one whole number a line.")
                ids.append(float(cell))
        values = np.array(ids)
    check_point_count(path, len(values))
    return values


def write_point_labels(path: Path, ids: np.ndarray) -> None:
    """A `.label` file: one uint32 for each point."""
    with atomic_write(path) as temporary:
        temporary.write_bytes(ids.astype("<u4", copy=False).data)


def class_ids(source: str | Path, values: np.ndarray) -> np.ndarray:
    """[N] int32 from `[N]` or `[N, 1]` whole numbers of any type, such as a column of a cloud."""
    if values.shape[1:] not in ((), (1,)) or values.ndim == 0 or values.dtype.kind not in "fiub":
        raise UserError(f"{source} holds {values.dtype} of shape {list(values.shape)}. Save one class id a point.")
    values = values.reshape(-1)
    with np.errstate(invalid="ignore"):
        ids = values.astype(np.int32)
    wrong = np.flatnonzero(ids != values)
    if len(wrong):
        raise UserError(f"{source} gives point {wrong[0]} the label {values[wrong[0]]}. Class ids are whole numbers.")
    return ids
