"""KITTI's 15 columns in the scan's own frame, as labelCloud and rigs with no camera write them."""

from collections.abc import Iterable

import numpy as np

from pcdet_lite.io.files.text import Line, is_number
from pcdet_lite.io.labels.convention import BoxConvention
from pcdet_lite.io.labels.labelcloud import read_settings
from pcdet_lite.structures.geometry import rotate_z

_NUMBERS = 14
_CLEARLY = 1.2


def is_kitti_line(line: Line) -> bool:
    fields = line.fields
    return len(fields) > _NUMBERS and not is_number(fields[0]) and all(map(is_number, fields[-_NUMBERS:]))


def stated_order(line: Line, convention: BoxConvention) -> str:
    """`lidar_hwl` or `lidar_lwh`, by the key or by labelCloud's version. Lines that may be a camera's are refused."""
    if convention.kitti_lines in ("lidar_hwl", "lidar_lwh"):
        return convention.kitti_lines
    settings = read_settings(line.path.parent)
    if convention.kitti_lines == "lidar" or settings.format == "kitti_untransformed":
        return "lidar_lwh" if settings.has_length_first else "lidar_hwl"
    if (line.path.parent.parent / "calib").is_dir():
        other = "If they are in a camera's frame, as KITTI's own are, use data=kitti, which reads calib/."
    else:
        other = "Boxes in a camera's frame must first be moved into the scan's."
    raise line.error(
        f"this is a KITTI line, which does not say its frame.\nIf x, y, z and the last angle are in the scan's own "
        f"frame, set data.kitti_lines=lidar. {other}"
    )


def parse_kitti_line(line: Line, order: str) -> tuple[list[float], str]:
    """A box and its class. The class may have several words, and a score may follow the 14 numbers."""
    scored = len(line.fields) > _NUMBERS + 1 and _has_score(line.fields)
    end = len(line.fields) - scored
    *sizes, x, y, z, yaw = line.numbers(end - 7, end)
    return [x, y, z, *(sizes if order == "lidar_lwh" else sizes[::-1]), yaw], " ".join(line.fields[: end - _NUMBERS])


def _has_score(fields: list[str]) -> bool:
    """A number before the last 14 is the truncation, from -1 to 1, unless it ends a name such as `Type 1`.

    After such a name, labelCloud has a 0 where a line with a score has its first size.
    """
    field = fields[-_NUMBERS - 1]
    return is_number(field) and abs(float(field)) <= 1 and float(fields[-8]) > 0


def order_by_points(frames: Iterable[tuple[np.ndarray, np.ndarray]]) -> str | None:
    """The order of the sizes under which the boxes hold clearly more points, if there is one.

    Each frame is its points [N, 3], and its boxes [M, 7] as `lidar_hwl` reads them.
    """
    as_read = swapped = 0
    for xyz, boxes in frames:
        for box in boxes:
            near = xyz[np.abs(xyz[:, 0] - box[0]) <= box[3:6].max()]
            spans = 2 * np.abs(rotate_z(near - box[:3], -box[6]))
            as_read += int((spans <= box[3:6]).all(axis=1).sum())
            swapped += int((spans <= box[5:2:-1]).all(axis=1).sum())
    fewer, more = sorted((as_read, swapped))
    if more < _CLEARLY * fewer or more - fewer <= 3 * np.sqrt(more):
        return None
    return "lidar_hwl" if as_read > swapped else "lidar_lwh"
