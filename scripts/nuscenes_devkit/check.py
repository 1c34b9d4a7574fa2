"""Compare our nuScenes reader, submission and scores with nuscenes-devkit, on generated tables.

    .venv/bin/python -m scripts.nuscenes_devkit.check

The devkit needs NumPy 1, so it is installed into an environment of its own, in a temporary folder.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

import numpy as np

from pcdet_lite.data.datasets.nuscenes import NuScenes
from pcdet_lite.metrics.nuscenes import NuScenesBenchmark
from tests.io.nuscenes_files import Drives, poor_detections
from tests.metrics.nuscenes_devkit import FRAME_TOLERANCE, RECORDED, SCORE_TOLERANCE, frame_summary

DEVKIT = "nuscenes-devkit==1.2.0"
CASES = [Drives(), Drives(seed=1, objects=6), Drives(seed=2, objects=150), Drives(seed=3, scans_per_sample=10)]


def install_devkit(folder):
    venv.create(folder, with_pip=True)
    subprocess.run([folder / "bin/python", "-m", "pip", "install", "--quiet", "--no-compile", DEVKIT], check=True)
    return folder / "bin/python"


def compare(python, drives, folder):
    """The devkit's answer as text, and the largest differences from it in the scores and in the frames."""
    dataset, benchmark = NuScenes(drives.write(folder / "data"), cache_dir=folder / "cache"), NuScenesBenchmark()
    frames = dataset.splits()["val"]
    references, found = list(map(dataset.reference, frames)), poor_detections(map(dataset.boxes, frames), drives.seed)
    benchmark.write_submission(references, found, folder)
    files = [folder / name for name in ("data", "results_nusc.json", "answer.json")]
    subprocess.run([python, Path(__file__).with_name("oracle.py"), *files, *frames[::5]], check=True)

    text = files[-1].read_text()
    answer, scores = json.loads(text), benchmark.score(references, found).scores
    score_gaps = [scores[key] - answer["scores"][key] for key in scores | answer["scores"]]
    frame_gaps = [
        np.subtract(ours, expected[key])
        for frame, expected in answer["frames"].items()
        for key, ours in frame_summary(dataset.read(frame)).items()
    ]
    return text, np.abs(score_gaps).max(), np.abs(np.concatenate(frame_gaps)).max()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--python", type=Path, help="an interpreter that already has the devkit")
    parser.add_argument("--record", action="store_true", help="keep the devkit's first answer for the tests")
    arguments, agreed = parser.parse_args(), True
    with tempfile.TemporaryDirectory() as folder:
        python = arguments.python or install_devkit(Path(folder, "environment"))
        for drives in CASES:
            answer, score_gap, frame_gap = compare(python, drives, Path(folder, str(drives.seed)))
            print(f"seed {drives.seed}: scores differ by {score_gap:.1e}, points and boxes by {frame_gap:.1e}")
            agreed &= score_gap < SCORE_TOLERANCE and frame_gap < FRAME_TOLERANCE
            if arguments.record and drives is CASES[0]:
                RECORDED.write_text(answer)
    sys.exit(0 if agreed else "pcdet-lite and the devkit disagree.")


if __name__ == "__main__":
    main()
