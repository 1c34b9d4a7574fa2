"""Remove a tenth of KITTI's validation cars, and see how many the top of label_issues.csv finds again.

python scripts/proofs/removed_labels.py KITTI_DIR CKPT

The top is twice as many rows as cars were removed. Only cars with 30 points or more count. There are five draws.
"""

import csv
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from pcdet_lite import api
from pcdet_lite.data import Kitti
from pcdet_lite.processing.crop import count_points

FEW_POINTS, NEAR = 30, 1.5


def trial(source, ckpt, seed, work):
    kitti, root = Kitti(source), work / "kitti"
    shutil.copytree(source, root, copy_function=lambda original, copy: Path(copy).symlink_to(original))
    cars = [
        (frame, row) for frame in kitti.splits()["val"] for row in np.flatnonzero(kitti.boxes(frame).names == "Car")
    ]
    removed = [cars[index] for index in np.random.default_rng(seed).permutation(len(cars))[: len(cars) // 10]]
    for frame in dict(removed):
        path = root / "training" / "label_2" / f"{frame}.txt"
        lines = sorted(path.read_text().splitlines(), key=lambda line: line.startswith("DontCare"))
        path.unlink()
        path.write_text("".join(f"{line}\n" for row, line in enumerate(lines) if (frame, row) not in removed))
    api.evaluate(ckpt, overrides={"data.root": root}, run_dir=work / "run")
    with (work / "run" / "label_issues.csv").open() as file:
        top = list(csv.DictReader(file))[: 2 * len(removed)]
    found = []
    for frame, row in removed:
        box = kitti.boxes(frame).geometry[row]
        if count_points(kitti.read(frame).xyz, box[None])[0] >= FEW_POINTS:
            places = [(float(issue["x"]), float(issue["y"])) for issue in top if issue["frame"] == frame and issue["x"]]
            found.append(any(np.hypot(*(box[:2] - place)) < NEAR for place in places))
    return sum(found), len(found)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        results = [trial(Path(sys.argv[1]).resolve(), sys.argv[2], seed, Path(folder, str(seed))) for seed in range(5)]
    print("Found:", ", ".join(f"{found} of {total}" for found, total in results))
