"""What each technique of docs/accuracy.md gains on frames that no final score uses.

    python scripts/proofs/techniques.py DATA WORK SEED...

DATA holds kitti/ and lyft_scene/. On KITTI, every third frame of the train split is held out. On Lyft, 20 frames of the
drive's first half train, and 10 of its last third are held out. A run whose scores are in WORK is not repeated.
"""

import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
import torch
import yaml

import pcdet_lite
from pcdet_lite import api
from pcdet_lite.config.factory import make_datamodule
from pcdet_lite.data import Folder, Kitti
from pcdet_lite.data.splits import spread
from pcdet_lite.metrics.box_matches import match_boxes
from pcdet_lite.metrics.ranking import rank_class
from pcdet_lite.processing.crop import crop

PRESET, EPOCHS = "centerpoint_pillar_small", 3
# Half of Lyft's held-out cars are over 60 m away, and hardly any is found at KITTI's IoUs.
IOUS = {"kitti": (0.6, 0.65, 0.7, 0.75, 0.8), "folder": (0.3, 0.4, 0.5, 0.6, 0.7)}
SINGLE_STAGE = {"model.head.iou_loss": None, "model.head.iou_power": None, "model.refiner_width": None}
# No gradient flows back from the refiner or the average, so one run is scored with and without each.
RUNS = {
    "plain": SINGLE_STAGE | {"optimizer.freeze_norms": 0},
    "frozen": SINGLE_STAGE,
    "preset": {"optimizer.average": 0.999},
    "unpasted": {"data.paste.off_for": 0.25},
}
GAINS = {
    "Frozen norms": ("plain", "frozen"),
    "Then the IoU loss and the predicted IoU": ("frozen", "unrefined"),
    "Then the refiner, which makes the preset": ("unrefined", "preset"),
    "The preset with the average of the weights": ("preset", "averaged"),
    "The preset with no pasting at the end": ("preset", "unpasted"),
    "The preset with tta": ("preset", "tta"),
}


def held_out(name, data):
    """Return the keys that choose a dataset's training frames, and the frames to score. Cars are its first class."""
    if name == "kitti":
        frames = Kitti(data / "kitti").splits()["train"]
        keys, held = {"data": "kitti", "data.root": data / "kitti"}, frames[2::3]
        train = [frame for frame in frames if frame not in held]
    else:
        frames = Folder(root := data / "lyft_scene/project").frames()
        keys, held = {"data": "folder", "data.root": root, "data.classes": ["car"]}, frames[-len(frames) // 3 :]
        train, held = spread(frames[: len(frames) // 2], 20), spread(held, 10)
    return keys | {"data.splits.train": train, "data.splits.val": held[:1]}, held


def car_ap(model, scenes, ious, tta=False):
    found = [model.predict(scene, tile=False, tta=tta) for scene in scenes]
    matches = match_boxes([crop(scene, model.data.point_range).boxes for scene in scenes], found, model.data.classes)
    return np.mean([rank_class(matches, matches.assign(matches.iou_3d, iou), 0).average_precision for iou in ious])


def measure(name, keys, held, seed, run_dir):
    length = {"trainer.max_epochs": EPOCHS, "trainer.check_val_every_n_epoch": EPOCHS, "data.num_workers": 0}
    overrides = keys | length | RUNS[name]
    run = api.train(PRESET, overrides=overrides, seed=seed, logger="csv", report=False, run_dir=run_dir, resume="auto")
    data = make_datamodule(yaml.safe_load((run_dir / "config.yaml").read_text())["data"], "detection")
    scenes = [data.selection.select(data.dataset.read(frame), ()) for frame in held]
    model = pcdet_lite.load(run.last_checkpoint)
    score = partial(car_ap, model, scenes, IOUS[keys["data"]])
    if name != "preset":
        return {name: score()}
    scores = {"averaged": score()}
    model.load_state_dict(torch.load(run.last_checkpoint)["current_model_state"])
    scores |= {"preset": score(), "tta": score(tta=True)}
    model.refine = False
    return scores | {"unrefined": score()}


def main(data, work, seeds):
    lines = []
    for dataset in ("kitti", "lyft"):
        (keys, held), scores = held_out(dataset, data), {seed: {} for seed in seeds}
        for seed in seeds:
            for name in RUNS:
                record = work / f"{dataset}_{name}_{seed}.json"
                if not record.exists():
                    record.write_text(json.dumps(measure(name, keys, held, seed, record.with_suffix(""))))
                scores[seed] |= json.loads(record.read_text())
        for label, (before, after) in GAINS.items():
            gains, start = [own[after] - own[before] for own in scores.values()], [s[before] for s in scores.values()]
            each = ", ".join(f"{gain:+.1f}" for gain in gains)
            lines.append(f"{dataset}: {label}: from {np.mean(start):.1f} by {np.mean(gains):+.1f} ({each})")
    print(*lines, sep="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), [*map(int, sys.argv[3:])])
