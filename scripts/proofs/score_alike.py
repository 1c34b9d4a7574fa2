"""Score checkpoints on KITTI's val split with one scorer, range and set of ignored boxes, whatever they trained on.

python scripts/proofs/score_alike.py KITTI CKPT [CKPT=FOLDER ...]

A checkpoint trained with data=kitti stands alone. One trained on a folder from write_folder.py reads that folder.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import yaml
from write_folder import utm_offset

import pcdet_lite
from pcdet_lite.config.nested import CONF_DIR
from pcdet_lite.data import Folder, Kitti
from pcdet_lite.data.classes import ClassSelection
from pcdet_lite.metrics.average_precision import score_boxes
from pcdet_lite.processing.crop import crop
from pcdet_lite.structures.geometry import in_range

PRESET = yaml.safe_load((CONF_DIR / "data" / "kitti.yaml").read_text())


def score(kitti: Kitti, ckpt: str, folder: str) -> dict[str, float]:
    model, dataset = pcdet_lite.load(ckpt), Folder(folder) if folder else kitti
    selection = ClassSelection(PRESET["classes"], {}, PRESET["ignore"])
    in_utm = bool(folder) and any(Path(folder).glob("points/*.las"))
    truth, found = [], []
    for frame in kitti.splits()["val"]:
        truth.append(crop(selection.select(kitti.read(frame), ()), PRESET["point_range"]).boxes)
        boxes = model.predict(dataset.read(frame))
        boxes = replace(boxes, boxes=boxes.boxes - np.append(utm_offset(frame) * in_utm, np.zeros(4)))
        found.append(boxes[in_range(boxes.boxes[:, :2], PRESET["point_range"])])
    return score_boxes(truth, found, PRESET["classes"]).scores


if __name__ == "__main__":
    for argument in sys.argv[2:]:
        scores = score(Kitti(sys.argv[1]), *argument.partition("=")[::2])
        print(argument, *(f"{name} {value:.1f}" for name, value in scores.items()), sep="\n  ")
