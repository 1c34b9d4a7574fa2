"""Fine-tune a checkpoint on ten frames of a drive, and train the same preset on them from scratch, for three seeds.

    python scripts/proofs/fine_tuning.py CKPT PRESET DRIVE WORK

Each run takes 1,000 steps. CKPT was trained with PRESET on other data, and knows cars. DRIVE is a labelled folder of
one sequence. The ten frames come from its first half, and the last weights are scored on its last third.
"""

import sys
from pathlib import Path

from pcdet_lite import api
from pcdet_lite.data import Folder
from pcdet_lite.data.splits import spread

SCORES = ("val/mAP", "val/mAP_3d")


def main(ckpt, preset, drive, work):
    frames = Folder(drive).frames()
    data = {
        "data.root": drive,
        "data.classes": ["car"],
        "data.splits.train": spread(frames[: len(frames) // 2], 10),
        "data.splits.val": frames[-len(frames) // 3 :],
        "data.num_workers": 0,
        "trainer.max_steps": 1000,
        "trainer.check_val_every_n_epoch": 1000,
        "monitor_frames": None,
    }
    rows = []
    for seed in range(3):
        for name, start in {"fine-tuned": {"init_from": ckpt}, "scratch": {"model": preset}}.items():
            run_dir = Path(work, f"{name}_{seed}")
            run = api.train(
                data="folder", overrides=data, seed=seed, logger="csv", report=False, run_dir=run_dir, **start
            )
            rows.append(f"{name}, seed {seed}: " + ", ".join(f"{key} {run.scores[key]:.1f}" for key in SCORES))
    print(*sorted(rows), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
