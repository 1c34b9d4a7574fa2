"""KITTI's label and result files: a line for each object, in the rectified camera frame."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pcdet_lite.io.files.atomic import atomic_write
from pcdet_lite.io.files.limits import check_box_count
from pcdet_lite.io.files.text import Line, read_lines
from pcdet_lite.structures.geometry import wrap_angle

DONT_CARE = "dontcare"  # in lower case: a region of the image, with no 3D box
FIELDS = ("type", "truncated", "occluded", "alpha", "x1", "y1", "x2", "y2", "h", "w", "l", "x", "y", "z", "ry", "score")


@dataclass(frozen=True)
class KittiObjects:
    names: np.ndarray  # [M] str
    values: np.ndarray  # [M, 15] float64: the other FIELDS. A label's score is 0.

    @classmethod
    def concatenate(cls, parts: Sequence[KittiObjects]) -> KittiObjects:
        return cls(
            np.concatenate([np.zeros(0, str), *(part.names for part in parts)]),
            np.concatenate([np.zeros((0, len(FIELDS) - 1)), *(part.values for part in parts)]),
        )

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, rows: np.ndarray) -> KittiObjects:
        return KittiObjects(self.names[rows], self.values[rows])

    @property
    def truncation(self) -> np.ndarray:
        return self.values[:, 0]

    @property
    def occlusion(self) -> np.ndarray:
        return self.values[:, 1]

    @property
    def alpha(self) -> np.ndarray:
        """[M] the heading relative to the line of sight."""
        return self.values[:, 2]

    @property
    def image_boxes(self) -> np.ndarray:
        """[M, 4] left, top, right and bottom, in pixels."""
        return self.values[:, 3:7]

    @property
    def image_heights(self) -> np.ndarray:
        return self.values[:, 6] - self.values[:, 4]

    @property
    def bottoms(self) -> np.ndarray:
        """[M, 3] the centres of the bottom faces: x right, y down, z forward."""
        return self.values[:, 10:13]

    @property
    def scores(self) -> np.ndarray:
        return self.values[:, 14]

    def boxes_on(self, bottoms: np.ndarray) -> np.ndarray:
        """[M, 7] `x y z l w h yaw`, given the bottom centres in a frame with x forward and z up."""
        boxes = np.column_stack([bottoms, self.values[:, [9, 8, 7]], swap_heading(self.values[:, 13])])
        boxes[:, 2] += boxes[:, 5] / 2
        return boxes

    def upright_boxes(self) -> np.ndarray:
        """[M, 7] the boxes with the camera's axes renamed, which keeps every overlap and needs no calibration."""
        return self.boxes_on(self.bottoms[:, [2, 0, 1]] * [1, -1, -1])


def swap_heading(angle: np.ndarray) -> np.ndarray:
    """The lidar's yaw for the camera's `ry`, and the reverse."""
    return wrap_angle(-angle - np.pi / 2)


def read_objects(path: Path, scored: bool = False) -> KittiObjects:
    """Read a label file or, with `scored`, a result file."""
    lines = read_lines(path)
    check_box_count(path, len(lines))
    values = np.array([_parse(line, scored) for line in lines]).reshape(len(lines), len(FIELDS) - 1)
    return KittiObjects(np.array([line.fields[0] for line in lines], str), values)


def write_objects(path: Path, results: KittiObjects) -> None:
    lines = (
        " ".join(["_".join(name.split()), *(f"{value:.7g}" for value in row)]) + "\n"
        for name, row in zip(results.names, results.values.tolist(), strict=True)
    )
    with atomic_write(path) as temporary:
        temporary.write_text("".join(lines), encoding="utf-8")


def _parse(line: Line, scored: bool) -> list[float]:
    expected = FIELDS if scored else FIELDS[:-1]
    if len(line.fields) not in (len(expected), len(FIELDS)):
        raise line.error(
            f"it has {len(line.fields)} fields, but a KITTI {'result' if scored else 'label'} has {len(expected)}: "
            f"{' '.join(expected)}. Correct or remove the line."
        )
    values = line.numbers(1)
    for field, value in zip(FIELDS[1:], values, strict=False):
        if not math.isfinite(value):
            raise line.error(f"{field} is {value}. Correct or remove the line.")
    if min(values[7:10]) <= 0 and line.fields[0].lower() != DONT_CARE:
        raise line.error(
            f"the size h w l is {' '.join(line.fields[8:11])}, but must be positive. Correct or remove the line."
        )
    return values if len(line.fields) == len(FIELDS) else [*values, 0.0]
