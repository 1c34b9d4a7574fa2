"""A class id for each point: SemanticKITTI's `.label`, `.npy`, or labelCloud's `.bin`."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pcdet_lite.io.files.atomic import atomic_write
from pcdet_lite.io.files.binary import read_rows
from pcdet_lite.io.labels.labelcloud import read_settings
from pcdet_lite.io.points.npy import map_array
from pcdet_lite.structures import UserError

POINT_LABEL_SUFFIXES = (".label", ".npy", ".bin")
NO_LABEL = 0xFFFF  # the id of a point that has no class


@dataclass(frozen=True)
class PointLabels:
    ids: np.ndarray  # [N] int32, the file's own
    names: dict[int, str]  # empty where nothing names the ids


def read_point_labels(path: str | Path, point_count: int | None = None) -> PointLabels:
    """Read the labels, and check that there is one for each of the scan's `point_count` points."""
    path = Path(path)
    names = {}
    match path.suffix.lower():
        case ".label":
            values = read_rows(path, 1, "<u4") & 0xFFFF  # the upper half is the instance
        case ".npy":
            values = map_array(path)
        case ".bin":
            values = read_rows(path, 1, np.int8)
            classes = read_settings(path.parent).classes or read_settings(path.parent.parent).classes
            names = {entry.id: entry.name for entry in classes}
        case _:
            raise UserError(f"{path} is not a file of point labels. Use one of {', '.join(POINT_LABEL_SUFFIXES)}.")
    ids = class_ids(path, values)
    if point_count is not None and len(ids) != point_count:
        raise UserError(
            f"{path} has {len(ids):,} labels, but its scan has {point_count:,} points. "
            "Label the same points in the same order: as uint32 in .label, as int8 in .bin, or in .npy."
        )
    return PointLabels(ids, names)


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
