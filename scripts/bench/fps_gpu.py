"""Farthest point sampling on a GPU, beside a plain kernel with one block per cloud.

.venv/bin/python -m scripts.bench.fps_gpu KITTI/training/velodyne/000003.bin
"""

import argparse
from pathlib import Path

import numpy as np
import torch

from pcdet_lite import ops
from pcdet_lite.ops.backend.launch import launch
from scripts.bench.timing import figure, print_table, race, spread

BASELINE = str(Path(__file__).resolve().with_name("plain_fps.cu"))


def compare(clouds, count, rounds):
    """`clouds` is [B, N, 3]. Prints the table."""
    batch, size, _ = clouds.shape
    xyz, offsets = clouds.reshape(-1, 3), torch.arange(batch + 1, device=clouds.device) * size

    # Copying the result to the host waits for the kernel.
    def ours():
        return ops.farthest_point_sample(xyz, count, offsets=offsets).cpu()

    def plain():
        samples = offsets.new_empty(batch, count)
        launch(BASELINE, "plain_fps", batch, 1024, xyz, size, count, xyz.new_full([len(xyz)], torch.inf), samples)
        return samples.cpu()

    assert torch.equal(ours(), plain())
    own, theirs = race(ours, plain, rounds=rounds)
    row = [
        f"FPS, {batch} × {size:,} → {count:,}",
        spread(theirs),
        spread(own),
        figure(np.median(theirs / own)) + "×",
        "2×",
    ]
    print_table(["Work", "Plain kernel, ms", "Ours, ms", "Ratio", "Target"], [row])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scan", help="a full 360° KITTI scan")
    scan = np.fromfile(parser.parse_args().scan, np.float32).reshape(-1, 4)
    if not torch.cuda.is_available():
        parser.error("this benchmark needs a CUDA device")
    rng = np.random.default_rng(0)
    clouds = np.stack([scan[rng.choice(len(scan), 16_384, replace=False), :3] for _ in range(4)])
    print(torch.cuda.get_device_name())
    compare(torch.from_numpy(clouds).cuda(), 4096, rounds=15)


if __name__ == "__main__":
    main()
