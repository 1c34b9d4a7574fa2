"""Train and predict on generated LAS surveys of 5 and 50 million points, and report time and peak memory.

python -m scripts.proofs.survey NEW_FOLDER
"""

import os
import subprocess
import sys
from pathlib import Path

import laspy
import numpy as np

from pcdet_lite.io.labels import read_boxes
from pcdet_lite.metrics.average_precision import score_boxes
from pcdet_lite.structures import Detections
from pcdet_lite.structures.geometry import rotate_z
from scripts.bench.timing import print_table

BLOCK, BLOCK_POINTS = 100.0, 500_000  # metres; 50 points a square metre, as from a drone
CORNER = np.array([430_000.0, 5_410_000.0, 300.0])
BLOCKS = {"large": (10, 10), "medium": (5, 2), "small": (1, 1)}


def hills(xy):
    return 15 * np.sin(xy[..., 0] / 300) + 10 * np.cos(xy[..., 1] / 200)


def block(low, rng):
    """Points seen from above, and the cars among them. Bushes of a car's size are the clutter."""
    xy = low + rng.uniform(0, BLOCK, (BLOCK_POINTS, 2))
    z, boxes = hills(xy) + rng.normal(0, 0.03, BLOCK_POINTS), []
    for index, place in enumerate(low + rng.permutation(np.mgrid[5:100:10, 5:100:10].reshape(2, -1).T)[:24]):
        size, yaw = np.array([4.3, 1.8, 1.5]) * rng.uniform(0.85, 1.15, 3), rng.uniform(-np.pi, np.pi)
        near = np.flatnonzero((np.abs(xy[:, 0] - place[0]) < 3) & (np.abs(xy[:, 1] - place[1]) < 3))
        along, across = (rotate_z(xy[near] - place, -yaw) / size[:2] * 2).T
        if index % 2:
            z[near] += size[2] * np.sqrt((1 - along**2 - across**2).clip(min=0)) * rng.uniform(0.6, 1, len(near))
        else:
            z[near] += size[2] * (np.maximum(abs(along), abs(across)) < 1) * np.where(abs(along + 0.2) < 0.5, 0.95, 0.6)
            boxes.append([*place, hills(place) + size[2] / 2, *size, yaw])
    return np.column_stack([xy, z]) + CORNER, np.add(boxes, [*CORNER, 0, 0, 0, 0])


def write_survey(path, blocks, rng):
    header = laspy.LasHeader(point_format=1, version="1.2")
    header.offsets, header.scales = CORNER, [0.001] * 3
    with laspy.open(path, "w", header=header) as las, path.with_suffix(".txt").open("w") as labels:
        for low in np.ndindex(blocks):
            xyz, boxes = block(np.array(low) * BLOCK, rng)
            points = laspy.ScaleAwarePointRecord.zeros(len(xyz), header=header)
            points.x, points.y, points.z = xyz.T
            points.intensity = rng.integers(0, 4000, len(xyz))
            las.write_points(points)
            np.savetxt(labels, boxes, "%.3f", newline=" Car\n")


def measure(command, *arguments):
    process = subprocess.Popen([sys.executable, "-m", f"pcdet_lite.{command}", *arguments], stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return [f"{usage.ru_utime + usage.ru_stime:.0f}", f"{usage.ru_maxrss / 1e6:.2f}"]


def rows(work):
    data = ("data=folder", f"data.root={work / 'scans'}", f"data.cache_dir={work / 'cache'}")
    splits = ("data.splits.train=large", "data.splits.val=small")
    run = ("model=centerpoint_pillar_small", "trainer.max_epochs=1", "logger=csv", f"run_dir={work / 'run'}")
    yield ["Train on 50 million points, caches included", *measure("train", *data, *splits, *run), ""]
    for name, millions in (("medium", 5), ("large", 50)):
        ckpt, scan = work / "run/checkpoints/last.ckpt", work / f"scans/{name}.las"
        cost = measure("predict", f"ckpt={ckpt}", f"input={scan}", f"output={work / 'found'}")
        lines = np.loadtxt(work / f"found/{name}.txt", usecols=(*range(7), 8), ndmin=2)
        found = Detections(lines[:, :7], lines[:, 7], np.zeros(len(lines), int), ("Car",))
        score = score_boxes([read_boxes(scan.with_suffix(".txt"))], [found], ["Car"]).scores["val/mAP"]
        yield [f"Predict on {millions} million points", *cost, f"{score:.1f}"]


if __name__ == "__main__":
    work = Path(sys.argv[1])
    (work / "scans").mkdir(parents=True)
    for seed, (name, blocks) in enumerate(BLOCKS.items()):
        write_survey(work / f"scans/{name}.las", blocks, np.random.default_rng(seed))
    print_table(["Job", "CPU seconds", "Peak GB", "AP at IoU 0.5"], rows(work))
