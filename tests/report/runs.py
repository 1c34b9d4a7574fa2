"""Reports on labels and detections that are known in advance."""

import csv
import json
import re
from dataclasses import replace

import numpy as np

from pcdet_lite.api.reports import model_page
from pcdet_lite.data import DetectionDataModule
from pcdet_lite.metrics.evaluator import DetectionEvaluator
from pcdet_lite.structures import Boxes, Detections
from tests.scenes import RANGE, InMemory, street

HOSTILE = '=1+1</script><img src=x onerror="alert(1)"><a href="https://example.invalid">{{7*7}}'
PLACES = [(x, y, -0.9, 4.0, 1.8, 1.6, 0.0) for x in (-12, -4, 4, 12) for y in (-8, 8)]


def parking(frame, name="Car", shift=(0, 0, 0)):
    """Eight cars, of which the last is a van. The labels miss the first, and give the second the wrong height."""
    scene = street(frame, PLACES, [name] * 7 + ["Van"], ground=3000)
    geometry = scene.boxes.geometry + np.pad(shift, (0, 4))
    detections = Detections(
        geometry.copy(), np.linspace(0.95, 0.6, 8, dtype="f4"), np.array([0] * 7 + [1]), (name, "Van")
    )
    geometry[1, 2] += 1.2
    labels = Boxes.of(geometry, scene.boxes.names)[1:]
    return replace(scene, xyz=scene.xyz + np.array(shift, float), boxes=labels), detections


def write_report(folder, frames, findings=(), **settings):
    """`frames` are pairs of a scene and its detections. Returns the scores."""
    scenes, classes = [scene for scene, _ in frames], frames[0][1].classes
    training = parking("training", classes[0])[0]
    data = DetectionDataModule(
        InMemory([training, *scenes], len(scenes)), classes=classes, point_range=RANGE, **settings
    )
    evaluator = DetectionEvaluator(data.spec, None, None)
    records = {scene.frame_id: evaluator.record(scene, found) for scene, found in frames}
    report = evaluator.report(list(records.values()), "val")
    model_page(classes[0], [scenes[0].frame_id], data, report, records, findings, []).write(folder)
    return report.scores


def views_in(folder):
    text = (folder / "report.html").read_text(encoding="utf-8")
    return json.loads(re.search(r'<script id="views" type="application/json">(.*?)</script>', text)[1])


def words_in(folder):
    """What a reader sees, without the scripts."""
    text = (folder / "report.html").read_text(encoding="utf-8")
    return " ".join(re.sub(r"<[^>]+>", " ", re.sub(r"(?s)<(script|style).*?</\1>", "", text)).split())


def issues_in(folder):
    with (folder / "label_issues.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
