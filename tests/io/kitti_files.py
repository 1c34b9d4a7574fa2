"""Writes small folders in KITTI's layout. The camera stands 0.3 m ahead of the lidar and 0.1 m below it."""

import numpy as np

CALIBRATION = """\
P2: 700 0 620 0 0 700 180 0 0 0 1 0
R0_rect: 1 0 0 0 1 0 0 0 1
Tr_velo_to_cam: 0 -1 0 0 0 0 -1 -0.1 1 0 0 -0.3
"""
DONT_CARE = "DontCare -1 -1 -10 503.89 169.71 590.61 190.13 -1 -1 -1 -1000 -1000 -1000 -10\n"
GROUND = -1.7


def label_line(name, box, image_box="500 150 600 220"):
    """The line for an `x y z l w h yaw` box in the lidar's frame."""
    x, y, z, length, width, height, yaw = box
    ry = -yaw - np.pi / 2
    place = f"{-y} {height / 2 - z - 0.1} {x - 0.3}"
    return f"{name} 0 0 {ry + np.arctan2(y, x)} {image_box} {height} {width} {length} {place} {ry}\n"


def write_frame(root, stem, points, labels=None, part="training"):
    files = {
        f"velodyne/{stem}.bin": np.asarray(points, np.float32).tobytes(),
        f"calib/{stem}.txt": CALIBRATION.encode(),
    }
    if labels is not None:
        files[f"label_2/{stem}.txt"] = labels.encode()
    for name, content in files.items():
        (root / part / name).parent.mkdir(parents=True, exist_ok=True)
        (root / part / name).write_bytes(content)


def write_kitti(root, frames=4, test_frames=0, ground_points=2000):
    """Frames of flat ground all round, with two cars and a pedestrian in view. Returns the boxes of each."""
    rng = np.random.default_rng(0)
    names, sizes = ["Car", "Car", "Pedestrian"], np.array([[4, 1.7, 1.5], [4, 1.7, 1.5], [0.8, 0.6, 1.7]])
    all_boxes = []
    for part, count in (("training", frames), ("testing", test_frames)):
        for index in range(count):
            xy = np.array([[12, 4], [20, -5], [9, -2]]) + rng.uniform(-1, 1, (3, 2))
            boxes = np.column_stack([xy, GROUND + sizes[:, 2] / 2, sizes, rng.uniform(-3, 3, 3)])
            clouds = [np.column_stack([rng.uniform(-40, 40, (ground_points, 2)), np.full(ground_points, GROUND)])]
            for box in boxes:
                cos, sin = np.cos(box[6]), np.sin(box[6])
                clouds.append(
                    rng.uniform(-0.45, 0.45, (60, 3)) * box[3:6] @ [[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]] + box[:3]
                )
            xyz = np.concatenate(clouds)
            labels = "".join(map(label_line, names, boxes)) + DONT_CARE if part == "training" else None
            write_frame(root, f"{index:06}", np.column_stack([xyz, rng.random(len(xyz))]), labels, part)
            all_boxes.append(boxes)
    return all_boxes
