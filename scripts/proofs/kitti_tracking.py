"""Track PointRCNN's cars through KITTI's tracking validation sequences, and score them by TrackEval's KITTI protocol.

    python scripts/proofs/kitti_tracking.py DIR [SCORE_THRESHOLD...]

DIR holds AB3DMOT's `pointrcnn_Car/`, KITTI's `label_02/`, `calib/` and `evaluate_tracking.seqmap.val`, and `poses/`
with a camera pose for each frame. The sequences that the tracker's settings were chosen on are also scored apart.
"""

import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import trackeval

from pcdet_lite.io.benchmarks.kitti_camera import KittiFrame, read_calibration
from pcdet_lite.io.benchmarks.kitti_objects import KittiObjects
from pcdet_lite.structures import Detections
from pcdet_lite.tracking import Tracker

DEVELOPMENT = ("0006", "0008", "0014", "0015")
RATE = 10
METRICS = [trackeval.metrics.HOTA(), trackeval.metrics.CLEAR({"PRINT_CONFIG": False})]


@dataclass
class Drive:
    camera: KittiFrame
    detections: list[Detections]  # in the lidar's frame, with probabilities for scores
    poses: np.ndarray  # [frames, 4, 4] of the lidar


def read_drive(root, name):
    calibration = read_calibration(root / "calib" / f"{name}.txt")
    rows = np.loadtxt(root / "pointrcnn_Car" / f"{name}.txt", delimiter=",")
    values = np.column_stack([np.zeros((len(rows), 3)), rows[:, 2:6], rows[:, 7:14], rows[:, 6]])
    boxes = calibration.lidar_boxes(KittiObjects(np.full(len(rows), "Car"), values)).geometry
    cars = Detections(boxes, 1 / (1 + np.exp(-rows[:, 6])), np.zeros(len(rows), int), ("Car",))
    cameras = np.loadtxt(root / "poses" / f"{name}.txt").reshape(-1, 3, 4)
    poses = np.array([np.vstack([camera, [0, 0, 0, 1]]) @ calibration.lidar_to_camera for camera in cameras])
    image_size = rows[:, 4].max() + 1, rows[:, 5].max() + 1  # the detections are clipped to it
    frames = [cars[rows[:, 0] == frame] for frame in range(len(poses))]
    return Drive(KittiFrame(name, None, calibration, image_size), frames, poses)


def track(drive, score_threshold, posed):
    """The lines of KITTI's result file, and the seconds spent in the tracker."""
    tracker, start = Tracker(score_threshold), time.perf_counter()
    tracked = [
        tracker.update(detections, frame / RATE, drive.poses[frame] if posed else None)
        for frame, detections in enumerate(drive.detections)
    ]
    seconds = time.perf_counter() - start
    # `to_results` drops boxes outside the image, so each box carries its frame and id through as its name.
    names = tuple(f"{frame} {number} Car" for frame, cars in enumerate(tracked) for number in cars.track_ids)
    results = drive.camera.to_results(
        replace(Detections.concatenate(tracked), labels=np.arange(len(names)), classes=names)
    )
    lines = [" ".join([name, *map(str, row)]) for name, row in zip(results.names, results.values.tolist(), strict=True)]
    return lines, seconds


def score(root, lines):
    """Each sequence's results for each of METRICS."""
    with tempfile.TemporaryDirectory() as folder:
        (data := Path(folder, "ours", "data")).mkdir(parents=True)
        for path in (root / "label_02").glob("*.txt"):
            (data / path.name).write_text("\n".join(lines.get(path.stem, [])))
        config = {"GT_FOLDER": str(root), "TRACKERS_FOLDER": folder, "SPLIT_TO_EVAL": "val", "PRINT_CONFIG": False}
        kitti = trackeval.datasets.Kitti2DBox(config | {"CLASSES_TO_EVAL": ["car"]})
        matched = {name: kitti.get_preprocessed_seq_data(kitti.get_raw_seq_data("ours", name), "car") for name in lines}
    return {name: [metric.eval_sequence(data) for metric in METRICS] for name, data in matched.items()}


def summary(results, names):
    hota, clear = (metric.combine_sequences({n: results[n][i] for n in names}) for i, metric in enumerate(METRICS))
    means = "  ".join(f"{key} {100 * hota[key].mean():.2f}" for key in ("HOTA", "DetA", "AssA", "LocA"))
    return f"{means}  MOTA {100 * clear['MOTA']:.2f}  FP {clear['CLR_FP']}  FN {clear['CLR_FN']}  IDSW {clear['IDSW']}"


def main(root, thresholds):
    drives = {path.stem: read_drive(root, path.stem) for path in sorted((root / "label_02").glob("*.txt"))}
    groups = {"all": list(drives), "development": DEVELOPMENT, "the others": sorted(set(drives) - set(DEVELOPMENT))}
    frames = sum(len(drive.poses) for drive in drives.values())
    for threshold in thresholds:
        for posed in (True, False):
            runs = {name: track(drive, threshold, posed) for name, drive in drives.items()}
            milliseconds = 1000 * sum(seconds for _, seconds in runs.values()) / frames
            print(f"score_threshold={threshold}, {'with' if posed else 'without'} poses: {milliseconds:.2f} ms a frame")
            results = score(root, {name: lines for name, (lines, _) in runs.items()})
            for group, names in groups.items():
                print(f"  {group:12} {summary(results, names)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), [float(word) for word in sys.argv[2:]] or [0.98])
