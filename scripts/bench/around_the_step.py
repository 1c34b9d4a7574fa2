"""What surrounds the training step: loading, prediction from a file, and start-up.

python -m scripts.bench.around_the_step KITTI_DIR [CKPT...]
"""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import torch

import pcdet_lite
from pcdet_lite.cli.main import keep_freed_memory
from pcdet_lite.data import DetectionDataModule, Kitti
from pcdet_lite.structures import InputSpec
from scripts.bench.timing import figure, print_table, race, spread
from scripts.bench.training_step import KITTI

FULL_SCAN = "000003"


def loading(root, frames):
    data = DetectionDataModule(Kitti(root), epoch_size=200, num_workers=0, splits={"train": frames}, **KITTI)
    loader, threads = data.train_dataloader(InputSpec(num_points=16384)), torch.get_num_threads()
    torch.set_num_threads(1)  # as in a worker
    (times,) = race(lambda: sum(map(len, loader)), rounds=3, calls=1)
    torch.set_num_threads(threads)
    return f"{spread(200e3 / times)} frames a second"


def seconds(*arguments):
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "pcdet_lite.train", *arguments], check=True, capture_output=True)
    return time.perf_counter() - start


def rows(root, checkpoints):
    yield ["Loading, pasted and augmented, on one thread", loading(root, None)]
    yield [f"The same from the full scan {FULL_SCAN} alone", loading(root, [FULL_SCAN])]
    scan = Path(root, "training/velodyne", f"{FULL_SCAN}.bin")
    for ckpt in checkpoints:
        (times,) = race(partial(pcdet_lite.load(ckpt).predict, scan), rounds=5, calls=1)
        yield [f"A full scan from its file to the result: {ckpt}", f"{spread(times)} ms"]
    yield ["`train --help`", f"{figure(min(seconds('--help') for _ in range(3)))} s"]
    with tempfile.TemporaryDirectory() as folder:
        one_step = ("data=kitti", f"data.root={root}", "trainer.max_steps=1", "trainer.limit_val_batches=0")
        _, warm = (seconds(*one_step, f"run_dir={folder}/{name}") for name in ("cold", "warm"))
    yield ["A whole run of one step, on a warm cache", f"{figure(warm)} s"]


if __name__ == "__main__":
    keep_freed_memory()
    print_table(["What", "Measured"], rows(sys.argv[1], sys.argv[2:]))
