"""KITTI's camera: its calibration, its view, and moving boxes and road planes between it and the lidar."""

import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pcdet_lite.io.benchmarks.kitti_objects import DONT_CARE, KittiObjects, swap_heading
from pcdet_lite.io.files.binary import open_file
from pcdet_lite.io.files.text import Line, iter_lines, read_lines
from pcdet_lite.structures import Boxes, Detections, UserError
from pcdet_lite.structures.geometry import box_corners, wrap_angle

USUAL_IMAGE_SIZE = (1242, 375)
NEAREST_DEPTH = 0.1  # metres; a corner behind the camera is projected as if it were this far in front
MATRIX_SHAPES = {"P2": (3, 4), "R0_rect": (3, 3), "Tr_velo_to_cam": (3, 4)}


@dataclass(frozen=True)
class Calibration:
    lidar_to_camera: np.ndarray  # [4, 4] into the rectified frame
    projection: np.ndarray  # [3, 4] from there into the left colour image

    def in_view(self, xyz: np.ndarray, image_size: tuple[int, int]) -> np.ndarray:
        """[N] whether each lidar point falls in the image."""
        matrix = (self.projection @ self.lidar_to_camera).astype(xyz.dtype)
        with np.errstate(invalid="ignore", over="ignore"):  # a point that is not finite is not in view
            u, v, depth = matrix[:, :3] @ xyz.T + matrix[:, 3:]
            return (u >= 0) & (u < image_size[0] * depth) & (v >= 0) & (v < image_size[1] * depth)

    def lidar_boxes(self, labels: KittiObjects) -> Boxes:
        real = labels[np.char.lower(labels.names) != DONT_CARE]
        return Boxes.of(real.boxes_on(_apply(np.linalg.inv(self.lidar_to_camera), real.bottoms)), real.names)

    def lidar_plane(self, plane: np.ndarray) -> tuple[float, float, float]:
        """`a, b, c` of `z = a·x + b·y + c`, for the four coefficients of a plane in the camera's frame."""
        x, y, z, constant = (plane @ self.lidar_to_camera).tolist()
        return -x / z, -y / z, -constant / z


@dataclass(frozen=True)
class KittiFrame:
    """What it takes to score a frame and to write its results."""

    stem: str
    labels: KittiObjects | None
    calibration: Calibration | None
    image_size: tuple[int, int]  # width, height

    def to_results(self, found: Detections) -> KittiObjects:
        """Detections in the lidar's frame as KITTI results. Those wholly outside the image are dropped."""
        if self.calibration is None:
            raise UserError(f"KITTI frame {self.stem} needs calib/{self.stem}.txt to place detections in the image.")
        found = found[np.isfinite(found.boxes).all(axis=1)]
        x, y, z, length, width, height, yaw = found.boxes.T
        bottoms = _apply(self.calibration.lidar_to_camera, np.column_stack([x, y, z - height / 2]))

        corners = _apply(self.calibration.lidar_to_camera, box_corners(found.boxes))
        in_front = (corners[..., 2] > NEAREST_DEPTH).any(axis=1)
        corners[..., 2] = corners[..., 2].clip(min=NEAREST_DEPTH)
        projected = _apply(self.calibration.projection, corners)
        pixels = (projected[..., :2] / projected[..., 2:]).clip(0, np.subtract(self.image_size, 1))
        low, high = pixels.min(axis=1), pixels.max(axis=1)

        ry, unknown = swap_heading(yaw), np.full((len(found), 2), -1.0)
        alpha = wrap_angle(ry - np.arctan2(-y, x))
        values = np.column_stack([unknown, alpha, low, high, height, width, length, bottoms, ry, found.scores])
        return KittiObjects(np.array(found.names, str), values)[in_front & (high > low).all(axis=1)]


def read_calibration(path: Path) -> Calibration:
    lines = {line.fields[0].rstrip(":").lower(): line for line in iter_lines(path)}
    if missing := [name for name in MATRIX_SHAPES if name.lower() not in lines]:
        raise UserError(f"{path} has no line for {', '.join(missing)}. Copy the calibration file again.")
    projection, rectify, to_camera = (_matrix(lines[name.lower()], 1, shape) for name, shape in MATRIX_SHAPES.items())
    lidar_to_camera = np.vstack([rectify @ to_camera, [0, 0, 0, 1]])
    if abs(np.linalg.det(lidar_to_camera) - 1) > 0.1:
        raise UserError(
            f"{path}: R0_rect and Tr_velo_to_cam do not make a rotation. Copy the calibration file again or, for "
            "data with no camera, use data=folder."
        )
    return Calibration(lidar_to_camera, projection)


def read_plane(path: Path) -> np.ndarray:
    """[4] `a, b, c, d` of the road, `a·x + b·y + c·z + d = 0` in the camera's frame: the file's last line."""
    lines = read_lines(path)
    if not lines:
        raise UserError(f"{path} holds no road plane. Copy it again, or remove the planes folder.")
    plane = _matrix(lines[-1], 0, (4,))
    if abs(plane[1]) <= np.hypot(plane[0], plane[2]):
        raise lines[-1].error("this plane is too steep for a road. Copy the file again, or remove the planes folder.")
    return plane


def read_image_size(path: Path) -> tuple[int, int]:
    """Width and height, from the header of a PNG."""
    with open_file(path) as file:
        header = file.read(24)
    if len(header) < 24 or not header.startswith(b"\x89PNG"):
        raise UserError(f"{path} is not a PNG image. Copy it again, or remove it: only its size is used.")
    return struct.unpack(">II", header[16:])


def _matrix(line: Line, start: int, shape: tuple[int, ...]) -> np.ndarray:
    values = np.array(line.numbers(start))
    if len(values) != np.prod(shape) or not np.isfinite(values).all():
        raise line.error(f"it needs {np.prod(shape)} finite numbers. Copy the file again.")
    return values.reshape(shape)


def _apply(matrix: np.ndarray, xyz: np.ndarray) -> np.ndarray:
    return xyz @ matrix[:3, :3].T + matrix[:3, 3]
