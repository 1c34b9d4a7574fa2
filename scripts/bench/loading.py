"""Loading at full size, on one thread as in a worker, and the first use of a large dataset. It is made of links.

python -m scripts.bench.loading KITTI_DIR NUSCENES_SWEEP [--frames 30000]

The peer is a bare read of the same files.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from pcdet_lite.data import DetectionDataModule, Folder, Kitti, NuScenes
from pcdet_lite.structures import InputSpec
from scripts.bench.timing import figure, print_table, race
from tests.folders import write_labels
from tests.io.nuscenes_files import Drives


def linked(root, kitti, frames, count):
    """A folder of `count` frames that repeat these of KITTI's."""
    for name in ("points", "labels"):
        (root / name).mkdir(parents=True)
    for index in range(count):
        frame, labels = frames[index % len(frames)], root / "labels" / f"{index:06}.txt"
        (root / "points" / f"{index:06}.bin").symlink_to(kitti.scan_file(frame))
        if index < len(frames):
            write_labels(labels, kitti.boxes(frame))
        else:
            labels.hardlink_to(root / "labels" / f"{index % len(frames):06}.txt")
    return root


def ten_sweeps(root, sweep):
    Drives(scans_per_sample=10, one_scan=True).write(root, {"scene-0061": 20, "scene-0103": 2})
    for path in root.glob("s*/LIDAR_TOP/*"):
        path.unlink()
        path.symlink_to(sweep)
    return NuScenes(root, cache_dir=root / "cache")


def loading(name, dataset, files, cache):
    data = DetectionDataModule(dataset, epoch_size=40, num_workers=0, cache_dir=str(cache), chips=False)
    loader = data.train_dataloader(InputSpec())
    ours, bare = race(lambda: list(loader), lambda: [np.fromfile(path) for path in files * 40], rounds=3, calls=1)
    points = len(dataset.read(data.frames("train")[-1]))
    return [f"{name}, {points:,} points", figure(40e3 / np.median(ours)), figure(np.median(ours / bare))]


def first_use(root, cache):
    """Everything before the first step: listing, measuring, and collecting the objects to paste."""
    start = time.perf_counter()
    data = DetectionDataModule(Folder(root), cache_dir=str(cache), num_workers=0)
    next(iter(data.train_dataloader(InputSpec())))
    seconds, start = time.perf_counter() - start, time.perf_counter()
    for frame in data.frames("train"):
        np.fromfile(data.dataset.scan_file(frame))
    frames = len(data.frames("train"))
    return [
        f"First use, {frames:,} training frames in {seconds:.0f} s",
        figure(frames / seconds),
        figure(seconds / (time.perf_counter() - start)),
    ]


def rows(kitti, sweep, frames, work):
    full = linked(work / "full", kitti, ["000003"], 10)
    yield loading("A full KITTI scan", Folder(full), [kitti.scan_file("000003")], work)
    yield loading("Ten nuScenes sweeps", ten_sweeps(work / "nuscenes", sweep), [sweep] * 10, work)
    yield first_use(linked(work / "large", kitti, kitti.splits()["train"], frames), work)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kitti", type=Kitti)
    parser.add_argument("sweep", type=lambda path: Path(path).resolve())
    parser.add_argument("--frames", type=int, default=30_000)
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        print_table(
            ["Work", "Frames a second", "Times a bare read"], rows(*vars(parser.parse_args()).values(), Path(folder))
        )
