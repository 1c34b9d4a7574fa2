"""Writes nuScenes' tables and scans for made-up drives, and poor detections for them.

The devkit's scores for these are kept in `tests/metrics/nuscenes_devkit.json`. After a change to what is generated,
renew them with `python -m scripts.nuscenes_devkit.check --record`.
"""

import itertools
import math
import random
from collections import defaultdict
from dataclasses import dataclass

import msgspec
import numpy as np

from pcdet_lite.io.benchmarks.nuscenes_boxes import CLASSES
from pcdet_lite.structures import Detections

VEHICLE = ("vehicle.moving", "vehicle.parked", "vehicle.stopped")
CYCLE = ("cycle.with_rider", "cycle.without_rider")
PERSON = ("pedestrian.moving", "pedestrian.standing", "pedestrian.sitting_lying_down")
KINDS = {  # w l h, and the attributes
    "static_object.bicycle_rack": ((3, 6, 1.5), ()),
    "vehicle.bicycle": ((0.6, 1.7, 1.3), CYCLE),
    "vehicle.car": ((1.9, 4.6, 1.7), VEHICLE),
    "vehicle.truck": ((2.5, 6.9, 2.8), VEHICLE),
    "vehicle.construction": ((2.8, 6.4, 3.2), VEHICLE),
    "vehicle.bus.rigid": ((2.9, 11, 3.5), VEHICLE),
    "vehicle.trailer": ((2.9, 12, 3.9), VEHICLE),
    "vehicle.motorcycle": ((0.8, 2.1, 1.5), CYCLE),
    "human.pedestrian.adult": ((0.7, 0.7, 1.8), PERSON),
    "human.pedestrian.child": ((0.5, 0.5, 1.3), PERSON),
    "movable_object.barrier": ((2.5, 0.5, 1), ()),
    "movable_object.trafficcone": ((0.4, 0.4, 1), ()),
    "animal": ((0.4, 0.8, 0.5), ()),
}
MINI = {"scene-0061": 4, "scene-0103": 8, "scene-0916": 8}  # samples; the last two scenes validate


def quaternion(yaw, tilt=0.0):
    return [math.cos(yaw / 2), tilt, -tilt / 2, math.sin(yaw / 2)]


def link(rows):
    for row in rows:
        row["prev"] = row["next"] = ""
    for before, after in itertools.pairwise(rows):
        before["next"], after["prev"] = after["token"], before["token"]
    return rows


@dataclass
class Drives:
    objects: int = 40  # in each scene
    scans_per_sample: int = 3
    camera_rows: int = 1  # for each sample
    points: int = 200  # in each scan, beside those on objects
    one_scan: bool = False  # every row names the same file
    seed: int = 0

    def write(self, root, scenes=MINI, version="v1.0-mini"):
        self.root, self.rng, self.written = root, random.Random(f"{self.seed} {version}"), set()
        tables = defaultdict(list)
        for part in itertools.chain([self.shared_rows()], itertools.starmap(self.scene_rows, scenes.items())):
            for table, rows in part.items():
                labelled = table != "sample_annotation" or not version.endswith("test")
                tables[table] += [msgspec.json.encode(rows)[1:-1]] if rows and labelled else []
        (root / version).mkdir(parents=True)
        for table, parts in tables.items():
            (root / version / f"{table}.json").write_bytes(b"[%s]" % b",".join(parts))
        (root / "map.png").touch()
        return root

    def row(self, **fields):
        return {"token": f"{self.rng.getrandbits(128):032x}", **fields}

    def shared_rows(self):
        mount = {"translation": [0.94, 0, 1.84], "rotation": quaternion(-math.pi / 2, 0.01), "camera_intrinsic": []}
        sensors = {"LIDAR_TOP": "lidar", "CAM_FRONT": "camera"}
        return {
            "category": [{"token": name, "name": name} for name in KINDS],
            "attribute": [{"token": name, "name": name} for name in VEHICLE + CYCLE + PERSON],
            "sensor": [{"token": kind, "channel": channel, "modality": kind} for channel, kind in sensors.items()],
            "calibrated_sensor": [{"token": kind, "sensor_token": kind, **mount} for kind in sensors.values()],
            "log": [{"token": "log"}],
            "map": [{"token": "map", "log_tokens": ["log"], "filename": "map.png"}],
            "visibility": [],
        }

    def scene_rows(self, name, count):
        rng, scene = self.rng, self.row(name=name, log_token="log")
        start, x, y, yaw = (
            1532402927647951 + rng.getrandbits(36),
            rng.uniform(300, 900),
            rng.uniform(900, 1800),
            rng.uniform(-3, 3),
        )
        samples = link([self.row(scene_token=scene["token"], timestamp=start + 500_003 * i) for i in range(count)])
        instances, annotations = self.tracks(samples, x, y)
        egos, scans, images = [], [], []
        for sample in samples:
            for back in reversed(range(self.scans_per_sample if sample["prev"] else 1)):
                time = sample["timestamp"] - back * 500_000 // self.scans_per_sample
                seconds = (time - start) / 1e6
                place = [x + seconds * math.cos(yaw), y + seconds * math.sin(yaw), 0.0]
                egos.append(self.row(timestamp=time, translation=place, rotation=quaternion(yaw + seconds / 20, 0.004)))
                stem = f"n015-2018-07-24-11-22-45+0800__LIDAR_TOP__{0 if self.one_scan else time:016}"
                file = f"{'sweeps' if back else 'samples'}/LIDAR_TOP/{stem}.pcd.bin"
                scans.append(self.sample_data(sample, egos[-1], "lidar", file, key=not back))
                if file not in self.written:
                    self.write_scan(
                        file, egos[-1], [row for row in annotations if row["sample_token"] == sample["token"]]
                    )
            for index in range(self.camera_rows):
                egos.append(egos[-1] | self.row())
                images.append(
                    self.sample_data(sample, egos[-1], "camera", f"samples/CAM_FRONT/{stem}.jpg", key=not index)
                )
        data = link(scans) + link(images)
        return {
            "scene": [scene],
            "sample": samples,
            "ego_pose": egos,
            "sample_data": data,
            "instance": instances,
            "sample_annotation": annotations,
        }

    def sample_data(self, sample, ego, sensor, file, key):
        links = {"sample_token": sample["token"], "ego_pose_token": ego["token"], "calibrated_sensor_token": sensor}
        return self.row(
            **links, timestamp=ego["timestamp"], is_key_frame=key, filename=file, fileformat="pcd", height=0, width=0
        )

    def tracks(self, samples, ego_x, ego_y):
        """Objects near and far, still and moving, some with gaps in their track, no point or no attribute."""
        rng, instances, annotations = self.rng, [], []
        for index, (kind, (size, attributes)) in zip(range(self.objects), itertools.cycle(KINDS.items())):
            if index != 1:  # the first bicycle stands in the first rack
                reach = 35 if index else 10
                x, y, yaw = ego_x + rng.uniform(-reach, reach), ego_y + rng.uniform(-reach, reach), rng.uniform(-3, 3)
            speed = rng.uniform(0.1, 3) if index > 1 and attributes and rng.random() < 0.5 else 0
            instances.append(self.row(category_token=kind))
            shared = {
                "instance_token": instances[-1]["token"],
                "visibility_token": "4",
                "size": [round(side * rng.uniform(0.9, 1.1), 3) for side in size],
                "rotation": quaternion(yaw),
                "attribute_tokens": [rng.choice(attributes)] if attributes and rng.random() < 0.8 else [],
            }
            seen, track = 0.25 if index % 6 == 5 else 1, []
            for step, sample in enumerate(samples):
                if rng.random() < seen:
                    way = speed * step / 2 + rng.uniform(0, 0.05)
                    place = [round(x + way * math.cos(yaw), 3), round(y + way * math.sin(yaw), 3), size[2] / 2]
                    points = {"num_lidar_pts": 20 * (rng.random() < 0.85), "num_radar_pts": int(rng.random() < 0.3)}
                    track.append(self.row(sample_token=sample["token"], translation=place, **shared, **points))
            annotations += link(track)
        return instances, annotations

    def write_scan(self, file, ego, annotations):
        """The ground, a point on the roof, and a cluster at each object, as a lidar with no tilt would see them."""
        rng = np.random.default_rng(len(self.written))
        turn = 2 * math.atan2(ego["rotation"][3], ego["rotation"][0])
        cos, sin = math.cos(turn), math.sin(turn)
        clouds = [rng.uniform([-50, -50, -1.85], [50, 50, -1.8], (self.points, 3)), [[0.5, -0.5, -0.3]]]
        for row in annotations:
            cluster = row["translation"] + rng.uniform(-0.3, 0.3, (row["num_lidar_pts"], 3)) * min(row["size"])
            clouds.append((cluster - ego["translation"]) @ [[sin, cos, 0], [-cos, sin, 0], [0, 0, 1]] - [0, 0.94, 1.84])
        xyz = np.concatenate(clouds)
        (self.root / file).parent.mkdir(parents=True, exist_ok=True)
        np.column_stack([xyz, rng.integers(0, [256, 32], (len(xyz), 2))]).astype(np.float32).tofile(self.root / file)
        self.written.add(file)


def poor_detections(truth, seed=0):
    """For each frame's Boxes: misses, duplicates, wrong classes, flips, false alarms and tied scores. No trailer."""
    rng, found = random.Random(seed), []
    for boxes in truth:
        rows = []
        for box, name, velocity in zip(boxes.geometry, boxes.names, np.nan_to_num(boxes.velocity), strict=True):
            for _ in range(rng.choice([0, 1, 1, 1, 2]) if name != "trailer" else 0):
                miss = rng.choice([0.1, 0.3, 0.3, 1, 3, 15])
                place = [value + rng.gauss(0, miss) for value in box[:2]] + [box[2] + rng.gauss(0, 0.1)]
                size = [side * rng.uniform(0.8, 1.2) for side in box[3:6]]
                yaw = box[6] + rng.gauss(0, 0.2) + math.pi * (rng.random() < 0.15)
                label = CLASSES.index(name) if name in CLASSES and rng.random() < 0.9 else rng.choice([0, 6, 7, 8])
                score = round(rng.uniform(0.2, 1) / (1 + miss / 3), 2)
                rows.append([*place, *size, yaw, *(value + rng.gauss(0, 0.15) for value in velocity), score, label])
        table = np.array(rows).reshape(-1, 11)
        found.append(Detections(table[:, :7], table[:, 9], table[:, 10].astype(int), CLASSES, table[:, 7:9]))
    return found
