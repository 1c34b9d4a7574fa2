"""nuScenes' tables as flat arrays. Loader workers share arrays, but would slowly copy millions of Python objects."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pcdet_lite.io.benchmarks import nuscenes_tables as tables
from pcdet_lite.io.benchmarks.nuscenes_boxes import ATTRIBUTES, CATEGORIES, GLOBAL_BOX, NAMES
from pcdet_lite.io.benchmarks.nuscenes_tables import Links, read_table
from pcdet_lite.structures import UserError, poses

LIDAR_CHANNELS = ("LIDAR_TOP", "LIDAR_CONCAT")  # the second is TIER IV's
MAX_GAP = 1.5  # seconds between two annotations, beyond which they give no velocity
NONE = -1


@dataclass(frozen=True)
class NuScenesIndex:
    """S samples by scene and time, the L lidar scans, and M annotations by sample."""

    tokens: np.ndarray  # [S] str
    token_order: np.ndarray  # [S] sorts the tokens
    scenes: np.ndarray  # [S] str
    key_scans: np.ndarray  # [S] into the scans
    scan_files: np.ndarray  # [L] UTF-8 bytes, below the dataset's root
    scan_times: np.ndarray  # [L] microseconds
    scan_poses: np.ndarray  # [L, 7] the lidar in the map
    scan_egos: np.ndarray  # [L, 3] the vehicle in the map
    scan_before: np.ndarray  # [L] into the scans, or NONE
    box_offsets: np.ndarray  # [S + 1]
    boxes: np.ndarray  # [M] GLOBAL_BOX
    names: np.ndarray  # [names] str: what the boxes' labels index

    def find(self, token: str) -> int | None:
        place = np.searchsorted(self.tokens, token, sorter=self.token_order)
        return int(self.token_order[place]) if token in self.tokens[self.token_order[place : place + 1]] else None

    def sweeps(self, sample: int, count: int) -> list[int]:
        """The sample's key scan and those before it: `count` in all, or fewer at the start of a scene."""
        scans = [int(self.key_scans[sample])]
        while len(scans) < count and self.scan_before[scans[-1]] != NONE:
            scans.append(int(self.scan_before[scans[-1]]))
        return scans


def build_index(folder: Path) -> dict[str, np.ndarray]:
    """The fields of a NuScenesIndex, from a folder of tables."""
    scenes = _names(folder, "scene")
    samples = sorted(
        read_table(folder, "sample", tables.Sample), key=lambda row: (scenes[row.scene_token], row.timestamp)
    )
    tokens = np.array([row.token for row in samples], str)
    return {
        "tokens": tokens,
        "token_order": np.argsort(tokens),
        "scenes": np.array([scenes[row.scene_token] for row in samples], str),
        **_index_scans(folder, samples),
        **_index_boxes(folder, samples),
    }


def _index_scans(folder: Path, samples: list[tables.Sample]) -> dict[str, np.ndarray]:
    sensors = {row.channel: row.token for row in read_table(folder, "sensor", tables.Sensor)}
    lidar = next((sensors[channel] for channel in LIDAR_CHANNELS if channel in sensors), None)
    calibrations = read_table(folder, "calibrated_sensor", tables.CalibratedSensor)
    mounts = {row.token: row for row in calibrations if row.sensor_token == lidar}
    scans = [
        row for row in read_table(folder, "sample_data", tables.SampleData) if row.calibrated_sensor_token in mounts
    ]
    key_scans = {row.sample_token: index for index, row in enumerate(scans) if row.is_key_frame}
    if missing := [row.token for row in samples if row.token not in key_scans]:
        raise UserError(
            f"{folder / 'sample_data.json'} has no key frame of {' or '.join(LIDAR_CHANNELS)} for sample {missing[0]}. "
            "Check the channels in sensor.json, or unpack the tables again."
        )

    wanted = {row.ego_pose_token for row in scans}
    rows = read_table(folder, "ego_pose", tables.Posed)
    egos = Links(folder, "ego_pose", ((row.token, row) for row in rows if row.token in wanted))
    ego_poses = _poses([egos[row.ego_pose_token] for row in scans])
    index_of = {row.token: index for index, row in enumerate(scans)}
    return {
        "key_scans": np.array([key_scans[row.token] for row in samples], np.int64),
        "scan_files": np.array([row.filename.encode() for row in scans], bytes),
        "scan_times": np.array([row.timestamp for row in scans]),
        "scan_poses": poses.compose(ego_poses, _poses([mounts[row.calibrated_sensor_token] for row in scans])),
        "scan_egos": ego_poses[:, :3],
        "scan_before": np.array([index_of.get(row.prev, NONE) for row in scans], np.int64),
    }


def _index_boxes(folder: Path, samples: list[tables.Sample]) -> dict[str, np.ndarray]:
    class_of = {category: name for name, categories in CATEGORIES.items() for category in categories}
    categories = _names(folder, "category")
    names = list(dict.fromkeys([*NAMES, *(class_of.get(name, name) for name in categories.values())]))
    label_of = {name: names.index(class_of.get(name, name)) for name in categories.values()}
    instances = read_table(folder, "instance", tables.Instance)
    objects = Links(
        folder,
        "instance",
        ((row.token, (i, label_of[categories[row.category_token]])) for i, row in enumerate(instances)),
    )
    attributes, attribute_of = _names(folder, "attribute"), {name: index for index, name in enumerate(ATTRIBUTES)}
    sample_of = Links(folder, "sample", ((row.token, index) for index, row in enumerate(samples)))

    def record(row: tables.Annotation) -> tuple:
        width, length, height = row.size
        attribute = attributes[row.attribute_tokens[0]] if row.attribute_tokens else ""
        points, (track, label) = row.num_lidar_pts + row.num_radar_pts, objects[row.instance_token]
        box = (
            row.translation + row.rotation,
            (length, width, height),
            0,
            0,
            points,
            label,
            attribute_of.get(attribute, len(ATTRIBUTES)),
            track,
        )
        return box, sample_of[row.sample_token], row.token, row.prev, row.next

    layout = [("box", GLOBAL_BOX), ("sample", int), ("token", object), ("prev", object), ("next", object)]
    rows = np.fromiter(map(record, read_table(folder, "sample_annotation", tables.Annotation)), layout)
    boxes = rows["box"]
    boxes["pose"] = poses.make_pose(boxes["pose"][:, :3], boxes["pose"][:, 3:])
    # In seconds before they are subtracted, which rounds them as the devkit does.
    times = 1e-6 * np.array([row.timestamp for row in samples])
    boxes["velocity"] = _velocities(rows, times[rows["sample"]])
    return {
        "box_offsets": np.r_[0, np.bincount(rows["sample"], minlength=len(samples)).cumsum()],
        "boxes": boxes[np.argsort(rows["sample"], kind="stable")],
        "names": np.array(names),
    }


def _velocities(rows: np.ndarray, times: np.ndarray) -> np.ndarray:
    """[M, 3] from each annotation's neighbours in time. At the end of a track, it is its own neighbour."""
    own = np.arange(len(rows))
    index_of = dict(zip(rows["token"], own.tolist(), strict=True))
    first, last = (np.fromiter(map(index_of.get, rows[side], own), np.int64) for side in ("prev", "next"))
    gap, centred = times[last] - times[first], (first != own) & (last != own)
    gap[(gap <= 0) | (gap > MAX_GAP * (1 + centred))] = np.nan
    centres = rows["box"]["pose"][:, :3]
    return (centres[last] - centres[first]) / gap[:, None]


def _names(folder: Path, table: str) -> Links[str]:
    return Links(folder, table, ((row.token, row.name) for row in read_table(folder, table, tables.Named)))


def _poses(rows: list[tables.Posed]) -> np.ndarray:
    values = np.array([row.translation + row.rotation for row in rows]).reshape(-1, 7)
    return poses.make_pose(values[:, :3], values[:, 3:])
