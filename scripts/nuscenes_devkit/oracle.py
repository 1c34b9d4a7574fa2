"""What nuscenes-devkit makes of a mini dataset and a submission. `check.py` runs it in the devkit's environment."""

import json
import math
import sys
from pathlib import Path

import numpy as np
from nuscenes import NuScenes
from nuscenes.eval.common.utils import quaternion_yaw
from nuscenes.eval.detection.config import config_factory
from nuscenes.eval.detection.evaluate import DetectionEval
from nuscenes.utils.data_classes import LidarPointCloud
from pyquaternion import Quaternion

ERRORS = {"trans_err": "ATE", "scale_err": "ASE", "orient_err": "AOE", "vel_err": "AVE", "attr_err": "AAE"}


def scores(dataset, submission):
    config = config_factory("detection_cvpr_2019")
    metrics, _ = DetectionEval(dataset, config, str(submission), "mini_val", str(submission.parent), False).evaluate()
    values = {"NDS": 100 * metrics.nd_score, "mAP": 100 * metrics.mean_ap}
    values |= {f"m{ERRORS[error]}": value for error, value in metrics.tp_errors.items()}
    for name, precision in metrics.mean_dist_aps.items():
        values[f"{name}/AP"] = 100 * precision
        values |= {f"{name}/{key}": metrics.get_label_tp(name, error) for error, key in ERRORS.items()}
    return {f"nuscenes/{key}": value for key, value in values.items() if not math.isnan(value)}


def frame(dataset, token):
    """Means of the points and of the boxes in the lidar's frame, under the keys of `frame_summary`."""
    sample = dataset.get("sample", token)
    cloud, lags = LidarPointCloud.from_file_multisweep(dataset, sample, "LIDAR_TOP", "LIDAR_TOP", nsweeps=10)
    scan = dataset.get("sample_data", sample["data"]["LIDAR_TOP"])
    ego, mount = (
        Quaternion(dataset.get(table, scan[f"{table}_token"])["rotation"])
        for table in ("ego_pose", "calibrated_sensor")
    )
    boxes = []
    for box in dataset.get_sample_data(scan["token"])[1]:
        row = dataset.get("sample_annotation", box.token)
        if row["num_lidar_pts"] + row["num_radar_pts"]:
            velocity = (ego * mount).inverse.rotation_matrix @ dataset.box_velocity(box.token)
            boxes.append([*box.center, *box.wlh[[1, 0, 2]], quaternion_yaw(box.orientation), *velocity[:2]])
    points = np.vstack([cloud.points, lags])
    return {
        "points": [points.shape[1], *points.mean(axis=1).tolist()],
        "boxes": [len(boxes), *np.nanmean(boxes, axis=0).tolist()],
    }


if __name__ == "__main__":
    root, submission, answer = map(Path, sys.argv[1:4])
    dataset = NuScenes("v1.0-mini", str(root), verbose=False)
    frames = {token: frame(dataset, token) for token in sys.argv[4:]}
    answer.write_text(json.dumps({"scores": scores(dataset, submission), "frames": frames}, indent=1) + "\n")
