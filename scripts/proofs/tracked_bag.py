"""Write the last third of a labelled drive as a ROS 1 bag, track it from the command line, and score the tracks.

python -m scripts.proofs.tracked_bag CKPT DRIVE WORK

CKPT must not have been trained on that part. scripts/proofs/fine_tuning.py makes such checkpoints.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np

from pcdet_lite import io
from pcdet_lite.api.console import print_report
from pcdet_lite.data import Folder
from pcdet_lite.io.frame_names import stamp_in
from pcdet_lite.metrics import score_tracks
from pcdet_lite.structures import Detections
from tests.io.recording_files import Drive, rows_of


def main(ckpt, drive, work):
    dataset, recording, work = Folder(drive), Drive(), Path(work)
    frames = dataset.frames()[-len(dataset.frames()) // 3 :]
    for frame in frames:
        recording.cloud(rows_of(dataset.read(frame).xyz), stamp_in(frame))
    arguments = (
        f"ckpt={ckpt}",
        f"input={recording.write(work)}",
        f"output={work / 'tracks'}",
        "track=true",
        "report=true",
    )
    subprocess.run([sys.executable, "-m", "pcdet_lite.predict", *arguments], check=True)
    pairs = []
    for frame in frames:
        found = io.read_boxes(work / "tracks" / f"{stamp_in(frame)}.txt")
        ones, ids = np.ones(len(found)), found.track_ids if len(found) else np.zeros(0, int)
        pairs.append(
            (dataset.boxes(frame), Detections(found.geometry, ones, (0 * ones).astype(int), ("car",), None, ids))
        )
    print_report(score_tracks([pairs], ["car"]))


if __name__ == "__main__":
    main(*sys.argv[1:])
