"""Time exported detectors in ONNX Runtime beside their checkpoints, and score both on KITTI's validation frames.

python -m scripts.bench.onnx_runtime KITTI CKPT...

Each CKPT is exported to the same name with .onnx, unless that exists. The scored graph runs in a process that cannot
import torch or pcdet-lite.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

from pcdet_lite import api, load
from pcdet_lite.data import Kitti
from pcdet_lite.deploy.verify import session_of
from pcdet_lite.metrics import KittiBenchmark
from pcdet_lite.metrics.evaluator import DetectionEvaluator
from pcdet_lite.structures import Detections
from scripts.bench.timing import print_table, race, spread

ALONE = """
import sys
sys.modules.update(torch=None, pcdet_lite=None)
import numpy, onnxruntime
session, scans = onnxruntime.InferenceSession(sys.argv[1]), numpy.load(sys.argv[2])
numpy.savez(sys.argv[3], *(part for name in scans for part in session.run(None, {"points": scans[name]})[:3]))
"""


def run_alone(path, clouds, classes):
    with tempfile.TemporaryDirectory() as folder:
        np.savez(scans := Path(folder, "scans.npz"), *clouds)
        subprocess.run([sys.executable, "-c", ALONE, path, scans, results := Path(folder, "results.npz")], check=True)
        parts = list(np.load(results).values())
    return [Detections(parts[i].astype(float), *parts[i + 1 : i + 3], classes) for i in range(0, len(parts), 3)]


def largest_difference(ours, theirs):
    """In millimetres, over the boxes that score above 0.3."""
    pairs = ((a.boxes[a.scores > 0.3, :6], b.boxes[:, :6]) for a, b in zip(ours, theirs, strict=True))
    return 1000 * max(abs(a[:, None] - b).max(axis=2).min(axis=1, initial=np.inf).max(initial=0) for a, b in pairs)


def row(ckpt, kitti, scenes):
    if not (path := ckpt.with_suffix(".onnx")).exists():
        api.export(ckpt, path)
    model, session = load(ckpt), session_of(onnx.load(path))
    clouds = [np.column_stack([scene.xyz, scene.features["intensity"]]) for scene in scenes]
    results = [model.predict(cloud, tile=False) for cloud in clouds], run_alone(path, clouds, model.data.classes)
    evaluator, cells = DetectionEvaluator(model.untiled, KittiBenchmark(), None), [ckpt.parents[1].name]
    references = [kitti.reference(scene.frame_id) for scene in scenes]
    scores = [
        evaluator.report(list(map(evaluator.record, scenes, found, references)), "val").scores for found in results
    ]
    cells += [" / ".join(f"{each[key]:.2f}" for each in scores) for key in ("val/mAP", "kitti/Car/3d/moderate/R40")]
    ours, graph = race(lambda: model.predict(clouds[0], tile=False), lambda: session.run(None, {"points": clouds[0]}))
    return [*cells, f"{largest_difference(*results):.2g}", spread(ours), spread(graph), spread(graph / ours)]


if __name__ == "__main__":
    kitti = Kitti(sys.argv[1])
    scenes = [kitti.read(frame) for frame in kitti.splits()["val"]]
    columns = ["Model", "mAP, checkpoint / file", "Car 3D", "Difference, mm", "`predict`, ms", "File, ms", "Ratio"]
    print_table(columns, (row(Path(ckpt), kitti, scenes) for ckpt in sys.argv[2:]))
