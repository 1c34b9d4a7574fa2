"""Train every preset for two steps on every dataset of its task, and validate, with no setting but the run's length.

python -m scripts.proofs.every_model DATA [--models GLOB...] [--datasets NAME...]

DATA holds kitti/, semantickitti/ and formats/openpcdet_custom/. The nuScenes tables and S3DIS rooms are generated.
"""

import argparse
import io
import json
import os
import sys
import tempfile
import traceback
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
import torch
from omegaconf import OmegaConf

from pcdet_lite.data import SemanticKitti
from scripts.bench.timing import print_table
from tests import folders, labelled
from tests.commands import FEW_FRAMES, run
from tests.io.nuscenes_files import Drives

PRESETS = Path(__file__).parents[2] / "conf" / "model"
DATASETS = ("demo", "folder", "kitti", "nuscenes", "semantickitti", "s3dis")
SHORT = ("trainer.max_steps=2", "trainer.limit_val_batches=1", "data.batch_size=1", "data.num_workers=0", "logger=csv")
REACH = 8.0  # SemanticKITTI's scans are cut to this many metres, since a segmenter validates all of a scan


def write_scans(source, work):
    """As SemanticKITTI and as a plain folder."""
    dataset = SemanticKitti(source)
    ids = np.array([*dataset.point_class_ids, 0])
    for frame in dataset.frames():
        scene = dataset.read(frame)
        scene = scene.take(np.flatnonzero(np.hypot(*scene.xyz[:, :2].T) < REACH))
        labelled.write_scan(work / "semantickitti", frame, scene, ids[scene.point_labels])
        folders.write_scan(work / "folder" / f"{frame}.bin", scene)
        np.save(work / "folder" / f"{frame}.npy", scene.point_labels)


def write_rooms(root):
    for seed, frame in enumerate(("Area_1/office_1", "Area_2/office_1", "Area_5/office_1")):
        room, objects = labelled.yard(frame, count=5000, side=4.0, seed=seed), {}
        rows = np.column_stack([room.xyz, np.random.default_rng(seed).integers(0, 256, (len(room), 3))])
        for label, stem in enumerate(("floor_1", "wall_1")):
            np.savetxt(text := io.StringIO(), rows[room.point_labels == label], "%.3f %.3f %.3f %d %d %d")
            objects[stem] = text.getvalue()
        labelled.write_room(root, frame, objects)
    return root


def roots_by_score(data, work):
    """The datasets of each task, under the score that its presets monitor."""
    write_scans(data / "semantickitti", work)
    boxes = {"folder": data / "formats" / "openpcdet_custom", "kitti": data / "kitti"}
    points = {"folder": work / "folder", "semantickitti": work / "semantickitti"}
    return {
        "val/mAP": {"demo": None, **boxes, "nuscenes": Drives().write(work / "nuscenes")},
        "val/mIoU": {"demo": None, **points, "s3dis": write_rooms(work / "s3dis")},
    }


def trains(model, dataset, root, score):
    with tempfile.TemporaryDirectory() as folder:
        where = [f"data.root={root}"] if root else FEW_FRAMES
        try:
            run("train", f"model={model}", f"data={dataset}", *where, *SHORT, f"run_dir={folder}").succeeded()
            assert torch.load(Path(folder, "checkpoints", "last.ckpt"), mmap=True)["global_step"] == 2
            assert np.isfinite(json.loads(Path(folder, "metrics.json").read_text())[score])
        except Exception:
            print(f"model={model} data={dataset}\n{traceback.format_exc()}", file=sys.stderr)
            return False
    return True


def rows(presets, datasets, roots, results):
    for preset in presets:
        score = OmegaConf.load(preset).get("monitor", "val/mAP")
        own = {name: trains(preset.stem, name, root, score) for name, root in roots[score].items() if name in datasets}
        results += own.values()
        yield [preset.stem, *({True: "pass", False: "FAIL", None: ""}[own.get(name)] for name in datasets)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--models", nargs="+", default=["*"], help="such as '*_small'")
    parser.add_argument("--datasets", nargs="+", default=DATASETS, choices=DATASETS)
    arguments, results = parser.parse_args(), []
    presets = [path for path in sorted(PRESETS.glob("*.yaml")) if any(fnmatch(path.stem, m) for m in arguments.models)]
    with tempfile.TemporaryDirectory() as work:
        os.environ["XDG_CACHE_HOME"] = work
        roots = roots_by_score(arguments.data, Path(work))
        print_table(["Model", *arguments.datasets], rows(presets, arguments.datasets, roots, results))
    print(f"\n{sum(results)} of {len(results)} passed")
    sys.exit(not results or not all(results))
