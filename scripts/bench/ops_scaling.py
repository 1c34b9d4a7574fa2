"""Time and memory of each CPU op at ten times the size, and on bad shapes of data. Linux only.

.venv/bin/python -m scripts.bench.ops_scaling KITTI/training/velodyne/000003.bin
"""

import argparse
import os

os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

import numpy as np
import torch

from pcdet_lite import ops
from pcdet_lite.cli.main import keep_freed_memory
from scripts.bench.timing import figure, peak_megabytes, print_table, race

POINTS = 16_384


def clouds(scan):
    rng = np.random.default_rng(0)
    copies = [scan[rng.choice(len(scan), POINTS, replace=False), :3] + np.float32([160 * i, 0, 0]) for i in range(10)]
    large = rng.permutation(np.concatenate(copies))
    outlier = large.copy()
    outlier[len(large) // 2] = 1e9
    return {
        "Scan": copies[0],
        "× 10": large,
        "× 10, all equal": np.ones_like(large),
        "× 10, a line": np.float32(np.linspace(1600, 0, len(large))[:, None] * [1, 0, 0]),
        "× 10, an outlier": outlier,
    }


def jobs(xyz):
    """Every other input grows with the points too."""
    xyz, count = torch.from_numpy(xyz), len(xyz)
    features = torch.sin(xyz[::4] @ torch.randn(3, 64, generator=torch.Generator().manual_seed(0)) / 4)
    boxes = torch.cat([xyz, torch.tensor([4, 1.8, 1.6]).expand(count, 3), xyz[:, :1]], dim=1)
    whole_range, runs = (-1000, -1000, -50, 2000, 1000, 50), torch.arange(0, count + 1, 8)
    values = xyz.repeat(1, 16)
    return {
        "FPS, N → N/4": lambda: ops.farthest_point_sample(xyz, count // 4),
        "FPS with 64 features, N/4 → N/32": lambda: ops.farthest_point_sample(xyz[::4], count // 32, features=features),
        "Ball query, N/4 centres, first 32": lambda: ops.ball_query(xyz, xyz[::4], 0.4, 32),
        "Ball query, N/4 centres, nearest 32": lambda: ops.ball_query(xyz, xyz[::4], 0.4, 32, nearest=True),
        "The same with no limit on the radius": lambda: ops.ball_query(xyz, xyz[::4], np.inf, 32, nearest=True),
        "Voxelize, with the mean": lambda: ops.voxelize(xyz, 0.1, whole_range).mean(xyz),
        "Points in N/512 boxes": lambda: ops.points_in_boxes(xyz, boxes[::512]),
        "3D IoU, N/32 × 100": lambda: ops.box_iou_3d(boxes[::32], boxes[:100]),
        "NMS, N/8 boxes": lambda: ops.nms_bev(boxes[::8], xyz[::8, 2], 0.1),
        "Segment maximum, 48 channels": lambda: ops.segment_max(values, runs),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scan", help="a full 360° KITTI scan")
    shapes = clouds(np.fromfile(parser.parse_args().scan, np.float32).reshape(-1, 4))
    keep_freed_memory()
    torch.set_num_threads(2)
    by_shape = [jobs(xyz) for xyz in shapes.values()]

    def row(name):
        rivals = [shape[name] for shape in by_shape]
        times = np.median(race(*rivals, rounds=5, calls=1), axis=1)
        return [name, *(f"{figure(ms)} / {peak_megabytes(job):.1f}" for ms, job in zip(times, rivals, strict=True))]

    print_table(["ms / MB", *shapes], map(row, by_shape[0]))


if __name__ == "__main__":
    main()
