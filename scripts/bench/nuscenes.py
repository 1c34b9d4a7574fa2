"""Start-up time and memory of the nuScenes reader, on generated tables of the real size. Linux only.

    .venv/bin/python -m scripts.bench.nuscenes [--scenes 850]

The peer is what the devkit does at every start: `json.load` of each table, kept as Python objects. It needs about 8 GB.
"""

import argparse
import gc
import json
import multiprocessing
import re
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from pcdet_lite.data.datasets.nuscenes import NuScenes
from pcdet_lite.io.benchmarks.nuscenes_tables import table_files
from tests.io.nuscenes_files import Drives

VERSION, SCENES, SAMPLES, WORKERS = "v1.0-trainval", 850, 34_149, 4
REAL_SIZE = Drives(objects=40, scans_per_sample=10, camera_rows=67, points=34_000, one_scan=True)
FORK = multiprocessing.get_context("fork")


def private_megabytes():
    """The memory of this process that it shares with no other and that no file backs."""
    text = Path("/proc/self/smaps").read_text()
    regions = re.findall(r"^\w+-\w+ \S+ \S+ \S+ (\d+).*?Private_Dirty: +(\d+)", text, re.MULTILINE | re.DOTALL)
    return sum(int(kilobytes) for inode, kilobytes in regions if inode == "0") / 1024


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def in_fresh_process(function, *arguments):
    with ProcessPoolExecutor(1, FORK) as pool:
        return pool.submit(function, *arguments).result()


def generate(root, scenes):
    counts = {f"scene-{index + 1:04}": SAMPLES // SCENES + (index < SAMPLES % SCENES) for index in range(scenes)}
    REAL_SIZE.write(root, counts, VERSION)


def measure(start, root):
    """Processor seconds and peak megabytes of starting, and what a forked worker copies as it reads its labels."""
    began, imports = time.process_time(), peak_megabytes()
    visit = start(root)
    seconds, peak = time.process_time() - began, peak_megabytes() - imports

    def work(worker):
        before = private_megabytes()
        visit(worker)
        growth[worker] = private_megabytes() - before

    gc.freeze()  # or a collection would copy the objects of every imported module, whatever the reader does
    growth = FORK.Array("d", [float("nan")] * WORKERS)
    workers = [FORK.Process(target=work, args=[worker]) for worker in range(WORKERS)]
    for process in workers:
        process.start()
    for process in workers:
        process.join()
    return seconds, peak, sum(growth) / WORKERS


def start_ours(root):
    dataset = NuScenes(root, cache_dir=root / "cache")
    frames = dataset.frames()

    def visit(worker):
        for frame in frames[worker::WORKERS]:
            dataset.boxes(frame)

    return visit


def start_peer(root):
    tables = {path.stem: json.loads(path.read_bytes()) for path in table_files(root / VERSION)}
    print(", ".join(f"{len(tables[name]):,} rows of {name}" for name in ("sample", "sample_annotation", "sample_data")))

    def visit(worker):
        for row in tables["sample_annotation"][worker::WORKERS]:
            [*row["translation"], *row["size"], *row["rotation"]]

    return visit


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scenes", type=int, default=SCENES)
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        in_fresh_process(generate, root, parser.parse_args().scenes)
        peer = in_fresh_process(measure, start_peer, root)
        rows = {name: in_fresh_process(measure, start_ours, root) for name in ("first start", "later starts")}
        print(f"The cached index takes {sum(path.stat().st_size for path in root.glob('cache/*/*')) / 2**20:.0f} MB.")
    print(f"{'':14}{'CPU seconds':>24}{'peak MB':>24}{'MB copied by a worker':>24}")
    for name, row in {"json.load": peer, **rows}.items():
        cells = (f"{value:.1f} ({value / base:.3f}×)" for value, base in zip(row, peer, strict=True))
        print(f"{name:14}" + "".join(f"{cell:>24}" for cell in cells))


if __name__ == "__main__":
    main()
