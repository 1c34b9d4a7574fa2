"""Write KITTI or SemanticKITTI again as a plain folder, as a user's own data would come.

python scripts/proofs/write_folder.py kitti SOURCE TARGET [--utm] [--mistake bottom|degrees|swapped|clockwise]
python scripts/proofs/write_folder.py semantickitti SOURCE TARGET
"""

import argparse
import shutil
from pathlib import Path

import laspy
import numpy as np

from pcdet_lite import io
from pcdet_lite.data import Kitti, SemanticKitti

UTM = np.array([456_789.0, 5_428_765.0, 115.0])
FRAME_STEP = np.array([137.0, -89.0, 0.7])
MISTAKES = {
    "bottom": lambda x, y, z, length, width, height, yaw: (x, y, z - height / 2, length, width, height, yaw),
    "degrees": lambda x, y, z, length, width, height, yaw: (x, y, z, length, width, height, np.degrees(yaw)),
    "swapped": lambda x, y, z, length, width, height, yaw: (x, y, z, width, length, height, yaw),
    "clockwise": lambda x, y, z, length, width, height, yaw: (x, y, z, length, width, height, -yaw),
}


def utm_offset(frame: str) -> np.ndarray:
    """Each frame lies in a place of its own, and at a height of its own."""
    return UTM + FRAME_STEP * (int(frame) % 101)


def write_las(path: Path, xyz: np.ndarray, **columns: np.ndarray) -> None:
    header = laspy.LasHeader(point_format=6)
    header.scales, header.offsets = [0.001] * 3, np.floor(xyz.min(axis=0))
    survey = laspy.LasData(header)
    survey.xyz = xyz
    for name, values in columns.items():
        survey[name] = values
    survey.write(path)


def write_kitti(source: Path, target: Path, utm: bool, mistake: str | None) -> None:
    kitti = Kitti(source)
    shutil.copytree(source / "ImageSets", target / "ImageSets", copy_function=shutil.copyfile)
    for folder in ("points", "labels"):
        (target / folder).mkdir()
    for frame in (*kitti.splits()["train"], *kitti.splits()["val"]):
        scan, offset = source / "training" / "velodyne" / f"{frame}.bin", utm_offset(frame) * utm
        if utm:
            cloud = io.read_points(scan)
            intensity = np.round(cloud.features["intensity"] * 255)
            write_las(target / "points" / f"{frame}.las", cloud.xyz + offset, intensity=intensity)
        else:
            shutil.copyfile(scan, target / "points" / scan.name)
        boxes, lines = kitti.boxes(frame), []
        for box, name in zip(boxes.geometry + np.append(offset, np.zeros(4)), boxes.names, strict=True):
            values = MISTAKES[mistake](*box) if mistake else box
            lines.append(f"{' '.join(f'{value:.4f}' for value in values)} {name}\n")
        (target / "labels" / f"{frame}.txt").write_text("".join(lines))


def write_semantickitti(source: Path, target: Path) -> None:
    """One LAS file a scan, in a folder for each sequence. Its classification is the class's id, and 0 is none."""
    dataset = SemanticKitti(source)
    ids = np.array([*dataset.point_class_ids, 0])
    for frame in dataset.frames():
        scene, path = dataset.read(frame), target / f"{frame}.las"
        path.parent.mkdir(parents=True, exist_ok=True)
        intensity = np.round(scene.features["intensity"] * 255)
        write_las(path, scene.xyz.astype(np.float64), intensity=intensity, classification=ids[scene.point_labels])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset", choices=["kitti", "semantickitti"])
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    parser.add_argument("--utm", action="store_true", help="LAS in map coordinates, with intensity × 255")
    parser.add_argument("--mistake", choices=MISTAKES, help="write the boxes in another convention")
    arguments = parser.parse_args()
    if arguments.dataset == "kitti":
        write_kitti(arguments.source, arguments.target, arguments.utm, arguments.mistake)
    else:
        write_semantickitti(arguments.source, arguments.target)
