"""Does memory stay flat? Trains for 2,000 steps with two workers, and measures all the run's processes together.

    python scripts/bench/memory_over_steps.py [overrides of pcdet_lite.train]

Memory is the proportional set size, so pages that workers share count once, and pages that they copy count again.
Exits 1 if the last quarter of the run holds over 5% more than the second. Linux only.
"""

import contextlib
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

STEPS, PARTS, ALLOWED_GROWTH = 2000, 4, 1.05


def tree_megabytes(root: psutil.Process) -> float:
    total = 0
    with contextlib.suppress(psutil.NoSuchProcess):
        for process in [root, *root.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                total += process.memory_full_info().pss
    return total / 1e6


def last_step(metrics: Path) -> int | None:
    rows = metrics.read_text().split("\n")[1:-1] if metrics.exists() else []
    return int(rows[-1].partition(",")[0]) if rows else None


def main() -> None:
    samples: list[list[float]] = [[] for _ in range(PARTS)]
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "pcdet_lite.train", f"run_dir={folder}", "logger.mode=offline"]
        command += ["data.num_workers=2", "data.batch_size=2", f"data.epoch_size={2 * STEPS // PARTS}"]
        command += [f"trainer.max_epochs={PARTS}", "trainer.check_val_every_n_epoch=1", "checkpoint_every=100"]
        run = psutil.Popen([*command, *sys.argv[1:]], stdout=subprocess.DEVNULL)
        while run.poll() is None:
            if (step := last_step(Path(folder) / "metrics.csv")) is not None and step < STEPS - 1:
                samples[step * PARTS // STEPS].append(tree_megabytes(run))
            time.sleep(1)
    if run.returncode:
        sys.exit(run.returncode)

    medians = [statistics.median(part) for part in samples]
    print("steps        median MB   peak MB")
    for index, part in enumerate(samples):
        print(f"{index * STEPS // PARTS:4} to {(index + 1) * STEPS // PARTS:4} {medians[index]:9.0f} {max(part):9.0f}")
    growth = medians[-1] / medians[1]  # the first quarter fills caches, and ends with the first validation
    print(f"last quarter / second quarter: {growth:.3f}")
    sys.exit(growth > ALLOWED_GROWTH)


if __name__ == "__main__":
    main()
