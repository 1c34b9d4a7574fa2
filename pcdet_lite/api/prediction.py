"""Run a checkpoint on scans, and write a result for each."""

import logging
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from pcdet_lite.api.outputs import Outputs
from pcdet_lite.api.reports import name_of_model
from pcdet_lite.api.result_files import ResultFiles, origin_of
from pcdet_lite.api.results import PredictResult
from pcdet_lite.api.scans import Selection, find_scans, read_scan
from pcdet_lite.api.tracks import ScoreThreshold, Tracking
from pcdet_lite.api.writers import box_writer, label_writer
from pcdet_lite.checkpoints.load import read_checkpoint
from pcdet_lite.config.instantiate import refuse_unknown, validate
from pcdet_lite.config.nested import Request
from pcdet_lite.engine.errors import explain_resource_errors
from pcdet_lite.models import Detector, Segmenter
from pcdet_lite.models.base import Model
from pcdet_lite.processing.recentre import recentre
from pcdet_lite.report.page import REPORT, Page, spared
from pcdet_lite.report.sequence import SCANS, add_sequence, result_view
from pcdet_lite.report.views import View
from pcdet_lite.structures import Detections, Scene, Segmentation, UserError
from pcdet_lite.structures.geometry import in_range

log = logging.getLogger(__name__)

NO_BEARING_ON_RESULTS = ("ckpt", "input", "output", "device", "overwrite", "report")  # files count by size and time


@explain_resource_errors("Cut the scan into smaller files or, on a GPU, set device=cpu.")
def run(request: Request) -> PredictResult:
    config = request.config
    refuse_unknown(config["data"], ["columns"], "data")
    checkpoint = read_checkpoint(config["ckpt"], config["plugins"])
    model = checkpoint.model(config["tile"], config["tta"]).to(_device(config["device"]))
    track = validate(bool, config["track"], "track")
    validate(bool, config["save_scans"], "save_scans")
    selection = Selection.of(config, timed=track or config["format"] == "mcap")
    threshold, tracking = validate(ScoreThreshold, config["score_threshold"], "score_threshold"), None
    output, trained_on = selection.output, checkpoint.config.get("data", {})
    if isinstance(model, Detector):
        model.class_thresholds(threshold)  # refuses `best` once, and not for each scan
        writer = box_writer(config, output, trained_on)
        if track:
            tracking = Tracking(model, threshold)
            threshold = float(tracking.weakest.min())
    else:
        assert isinstance(model, Segmenter)
        writer = label_writer(config, selection.source, output, trained_on)
    scans = find_scans(selection, partial(read_scan, columns=config["data"]["columns"], trained_columns=model.columns))
    settings = {key: value for key, value in config.items() if key not in NO_BEARING_ON_RESULTS}
    results = ResultFiles(output, validate(bool, config["overwrite"], "overwrite"))

    tally, views, reporting = _Tally(model), list[View](), validate(bool, config["report"], "report")
    if reporting and (output / REPORT).exists():
        results.refuse_foreign([output / REPORT])
    with Outputs(scans, writer, results, origin_of(checkpoint.path, settings=settings)) as outputs:
        for scan in outputs.remaining("Predicting", replay=track):  # ids depend on all the scans before
            with outputs.attempt():
                scene = scan.read()
                result = model.predict(scene, threshold) if isinstance(model, Detector) else model.predict(scene)
                if scan.moment is not None:
                    scene = replace(scene, timestamp=scan.moment.time, pose=scan.moment.pose)
                    if tracking and isinstance(result, Detections):
                        result = tracking.follow(scan.name.parent, result, scan.moment)
                if outputs.write(scan, scene, result):
                    tally.add(scene, result)
                if reporting and len(views) < SCANS:
                    with spared():
                        views.append(result_view(str(scan.name.with_suffix("")), scene, result))
    tally.print(outputs.written, output)
    if reporting:
        with spared():
            title = f"{name_of_model(model, checkpoint.config)} on {selection.source.resolve().name}"
            page = Page(title, [f"{checkpoint.path}, run on {selection.source.absolute()}.", f"Found {tally}."])
            page.threshold = threshold if isinstance(threshold, float) and not track else 0.0
            add_sequence(page, "The first scans", views)
            results.record(page.write(output))
    outputs.refuse_failures("The other results are written. Once these are mended, the same command adds theirs.")
    return PredictResult(output.absolute(), outputs.files, dict(tally.counts))


class _Tally:
    """What was found, and how much of the input the model could not see."""

    def __init__(self, model: Model) -> None:
        self.model, self.counts = model, Counter[str]()
        self.points = self.outside = 0
        self.tracks: set[int] = set()

    def add(self, scene: Scene, result: Detections | Segmentation) -> None:
        if isinstance(result, Detections):
            self.counts.update(result.names)
            self.tracks.update(() if result.track_ids is None else result.track_ids.tolist())
        else:
            names = {label: f"points of {name}" for label, name in enumerate(result.classes)}
            for label, count in zip(*np.unique(result.labels, return_counts=True), strict=True):
                self.counts[names.get(label, "unusable points")] += int(count)
        if isinstance(self.model, Detector) and not self.model.tile:
            data, xyz = self.model.untiled, Scene("", scene.xyz)
            seen = in_range(recentre(xyz, data.recentre).xyz, self.model.input_spec.crop_range(data.view))
            self.points, self.outside = self.points + len(seen), self.outside + int((~seen).sum())

    def print(self, written: int, output: Path) -> None:
        if self.outside and isinstance(self.model, Detector):
            log.info(
                f"{self.outside / self.points:.1%} of the points lay outside the model's range "
                f"{list(self.model.untiled.view)}. tile=true covers all x and y."
            )
        if written:
            log.info(f"Found {self} in {written:,} file(s). Results: {output.absolute()}")

    def __str__(self) -> str:
        summary = ", ".join(f"{count:,} {name}" for name, count in self.counts.most_common()) or "nothing"
        return summary + (f" on {len(self.tracks):,} track(s)" if self.tracks else "")


def _device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, TypeError) as error:
        raise UserError(f"device cannot be {name!r} here: {str(error).splitlines()[0]}") from error
