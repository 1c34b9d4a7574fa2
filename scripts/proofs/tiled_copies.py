"""Lay 100 copies of a KITTI scan on a 900 m square, and see whether tiles find each car of the single scan once.

python -m scripts.proofs.tiled_copies KITTI_DIR CKPT...
"""

import resource
import sys
import time

import numpy as np

import pcdet_lite
from pcdet_lite import ops
from pcdet_lite.data import Kitti
from pcdet_lite.structures.geometry import in_range
from scripts.bench.timing import print_table

SPACING = (89.3, 91.7)  # no multiple of any tile's step
SURE, KEPT = 0.5, 0.3  # the single scan's cars, and the tiles' boxes


def cars(found, least):
    return found.boxes[(np.array(found.names) == "Car") & (found.scores >= least)]


def found_when_nudged(model, points, single):
    """The control: the same share with no tiles, when the single scan merely moves by up to a metre."""
    shares = []
    for nudge in np.random.default_rng(0).uniform(0, 1, (20, 2)):
        boxes = cars(model.predict(points + np.pad(nudge, (0, 2))), KEPT)
        shares.append((ops.box_iou_bev(single + np.pad(nudge, (0, 5)), boxes).numpy() > 0.5).any(axis=1).mean())
    return np.mean(shares)


def compare(ckpt, scene):
    model = pcdet_lite.load(ckpt)
    points = np.column_stack([scene.xyz, scene.features["intensity"]])[in_range(scene.xyz, model.data.point_range)]
    shifts = np.mgrid[0:10, 0:10].reshape(2, -1).T * SPACING
    single = cars(model.predict(points), SURE)
    expected = (single + np.pad(shifts, ((0, 0), (0, 5)))[:, None]).reshape(-1, 7)
    start = time.process_time()
    tiled = cars(model.predict((points + np.pad(shifts, ((0, 0), (0, 2)))[:, None]).reshape(-1, 4), tile=True), KEPT)
    seconds = time.process_time() - start
    iou = ops.box_iou_bev(expected, tiled).numpy()
    matched, touched = (iou > 0.5).any(axis=1), (iou > 0.1).sum(axis=1)
    shares = [(matched & (touched == 1)).mean(), (touched > 1).mean(), found_when_nudged(model, points, single)]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return [ckpt, str(len(expected)), *(f"{share:.1%}" for share in shares), f"{seconds:.0f}", f"{peak:.2f}"]


if __name__ == "__main__":
    kitti = Kitti(sys.argv[1])
    busiest = max(kitti.splits()["val"], key=lambda frame: (kitti.boxes(frame).names == "Car").sum())
    print(f"Frame {busiest}, the validation frame with the most cars\n")
    columns = ["Checkpoint", "Cars", "Found once", "Found twice", "Found if nudged", "CPU seconds", "Peak GB"]
    print_table(columns, (compare(ckpt, kitti.read(busiest)) for ckpt in sys.argv[2:]))
