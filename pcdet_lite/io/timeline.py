"""When and where each scan of a folder was taken: from the scans' names, and from a poses.txt."""

import itertools
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pcdet_lite.io.files.text import Line, is_number, iter_lines, read_lines
from pcdet_lite.io.frame_names import SCAN_FOLDER, in_time_order, stamps_in, stem_of
from pcdet_lite.io.trajectory import Trajectory, pose_matrix
from pcdet_lite.structures import UserError

log = logging.getLogger(__name__)

USUAL_RATE = 10.0  # Hz
SAME_SCAN = 5e7  # nanoseconds, by which the lag of a scan's pose may vary
TUM = ("time", "x", "y", "z", "qx", "qy", "qz", "qw")
LAYOUTS = "Give a line for each scan: a 3 × 4 or 4 × 4 matrix row by row, or `time x y z qx qy qz qw`."


class Moment(NamedTuple):
    time: float  # seconds
    pose: np.ndarray | None  # [4, 4] from the scan's frame to a fixed one


def moments_of(scans: Sequence[Path], rate: float | None) -> list[Moment]:
    """For each scan of one folder, given all of them. `rate` is in Hz, and replaces the stamps in their names."""
    given, scans = scans, in_time_order(scans)
    stamps = stamps_in(list(map(stem_of, scans)))
    folder = scans[0].parent
    if stamps is None and rate is None and len(scans) > 1:
        log.info(f"The names in {folder} hold no times, so its scans are taken as {USUAL_RATE:g} Hz. Set rate= if not.")
    times = [stamp / 1e9 for stamp in stamps] if stamps and not rate else np.arange(len(scans)) / (rate or USUAL_RATE)
    folders = [folder, *([folder.absolute().parent] if SCAN_FOLDER.fullmatch(folder.absolute().name) else [])]
    path = next((path for each in folders for path in each.glob("[Pp]oses.txt")), None)
    poses = [None] * len(scans) if path is None else read_poses(path, len(scans), stamps)
    moments = {scan: Moment(float(time), pose) for scan, time, pose in zip(scans, times, poses, strict=True)}
    return [moments[scan] for scan in given]


def read_poses(path: Path, count: int, stamps: Sequence[int] | None = None) -> Sequence[np.ndarray | None]:
    """A [4, 4] pose for each of `count` scans. Lines with times are interpolated at the scans' `stamps`, if need be.

    KITTI's poses are a camera's, so the `Tr` of a calib.txt beside the file is applied.
    """
    lines = list(iter_lines(path, comments=True))
    header = [name.lower() for line in itertools.takewhile(_is_text, lines) for name in line.fields]
    lines = [line for line in itertools.dropwhile(_is_text, lines) if not line.is_comment]
    if not lines or (width := len(lines[0].fields)) not in (8, 12, 16):
        raise UserError(f"{path} has {len(lines[0].fields) if lines else 0} numbers on a line. {LAYOUTS}")
    if uneven := next((line for line in lines if len(line.fields) != width), None):
        raise uneven.error(f"it has {len(uneven.fields)} numbers, and the first line {width}. {LAYOUTS}")
    rows = np.array([line.numbers() for line in lines])
    if width == len(TUM) and {"qw", "qx"} <= set(header) and header.index("qw") < header.index("qx"):
        rows[:, 4:] = np.roll(rows[:, 4:], -1, axis=1)
    poses = [_pose(line, row) for line, row in zip(lines, rows, strict=True)]
    mount = _lidar_to_camera(path.with_name("calib.txt"))
    if width == len(TUM) and stamps is not None:
        times = np.round(rows[:, 0] * (1e9 if rows[0, 0] < 1e10 else 1)).astype(np.int64)
        between = list(map(Trajectory(times, rows[:, 1:]).at, stamps))
        covered = sum(pose is not None for pose in between)
        # A line for each scan may be on another clock, or be stamped a little before or after it.
        is_line_for_line = len(poses) == count and (not covered or np.ptp(times - stamps) < SAME_SCAN)
        if not is_line_for_line:
            log.info(f"The times in {path} cover {covered:,} of {count:,} scans.")
            return [None if pose is None else pose @ mount for pose in between]
    if len(poses) != count:
        raise UserError(f"{path} has {len(poses):,} poses for {count:,} scans. {LAYOUTS}")
    return [pose @ mount for pose in poses]


def _is_text(line: Line) -> bool:
    return not is_number(line.fields[0])


def _pose(line: Line, row: np.ndarray) -> np.ndarray:
    if len(row) == len(TUM):
        if np.isfinite(row).all() and abs(np.linalg.norm(row[4:]) - 1) < 0.01:
            return pose_matrix(row[1:])
    else:
        pose = np.append(row, [0, 0, 0, 1])[:16].reshape(4, 4)
        is_rigid = np.isfinite(row).all() and np.allclose(pose[:3, :3] @ pose[:3, :3].T, np.eye(3), atol=0.01)
        if is_rigid and np.allclose(pose[3], [0, 0, 0, 1]):
            return pose
    raise line.error(f"this is no rotation and translation. {LAYOUTS}")


def _lidar_to_camera(path: Path) -> np.ndarray:
    line = next((line for line in read_lines(path) if line.fields[0] == "Tr:"), None) if path.is_file() else None
    if line is not None and len(line.fields) != 13:
        raise line.error("Tr must be a 3 × 4 matrix, row by row.")
    return np.eye(4) if line is None else _pose(line, np.array(line.numbers(1)))
