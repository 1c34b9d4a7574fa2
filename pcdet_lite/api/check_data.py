"""`check` with data: what the files hold, what training would make of them, and what looks wrong."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from pcdet_lite.api.console import print_report
from pcdet_lite.api.data_tables import content_tables, filter_table
from pcdet_lite.api.reports import check_page
from pcdet_lite.api.results import CheckResult
from pcdet_lite.checkpoints.plugins import import_plugins
from pcdet_lite.config.factory import derive_data, make_datamodule, make_model, model_class
from pcdet_lite.config.instantiate import validate
from pcdet_lite.config.nested import Request
from pcdet_lite.data.diagnostics import diagnose
from pcdet_lite.data.modules.base import DataModule
from pcdet_lite.data.modules.detection import DetectionDataModule
from pcdet_lite.data.sampling.chip_sampler import ChipSampler
from pcdet_lite.data.stats.summary import read_checked
from pcdet_lite.engine.errors import explain_resource_errors
from pcdet_lite.engine.run_dir import RunFolder
from pcdet_lite.metrics.report import Report
from pcdet_lite.processing.crop import crop
from pcdet_lite.processing.recentre import recentre
from pcdet_lite.report.page import spared
from pcdet_lite.structures import Finding, InputSpec, UserError
from pcdet_lite.structures.integers import ceil_div
from pcdet_lite.viz.boxes import draw_boxes
from pcdet_lite.viz.labels import draw_labels

log = logging.getLogger(__name__)

PICTURES = 4
HEADINGS = {"serious": "Warning (serious)", "warning": "Warning", "note": "Note"}


@explain_resource_errors()
def check_data(request: Request) -> CheckResult:
    """Raises UserError for what would stop a training."""
    config = request.config
    import_plugins(config["plugins"])
    reporting = validate(bool, config["report"], "report")
    with RunFolder.claim(config["run_dir"], chosen="run_dir" in request.overridden_keys) as folder:
        data = make_datamodule(config["data"], model_class(config).task if "model" in config else None)
        tables, frames, findings, refusal = content_tables(data), list[str](), list[Finding](), None
        print_report(Report(tables=tables))
        try:
            frames = _frames_to_draw(data)
            for number, frame in enumerate(frames, 1):
                _draw(folder.pictures / f"frame_{number}.png", data, frame)
            log.info(f"\nPictures: {folder.pictures}\n")
            findings += diagnose(data)
            derive_data(config, data)
            if "model" in config:
                make_model(config, data)
            tables.append(filter_table(data))
            print_report(Report(tables=tables[-1:]))
        except UserError as error:
            refusal = error
        for finding in findings:  # one may explain the refusal
            log.warning(f"\n{HEADINGS[finding.severity]}: {finding}")
        if refusal is None:
            folder.start(config)
        if findings and refusal is None:
            folder.write("findings.txt", "".join(f"{finding.text(places=None)}\n\n" for finding in findings))
            log.info(f"\nEvery file of each finding: {folder.path / 'findings.txt'}")
        if reporting:
            with spared():
                check_page(config, data, frames, tables, findings, refusal).write(folder.path)
        if refusal is not None:
            raise refusal
    warnings = sum(finding.severity != "note" for finding in findings)
    log.info("\nNothing would stop a training" + (f", but see the {warnings} warning(s)." if warnings else "."))
    return CheckResult(folder.path, findings)


def _frames_to_draw(data: DataModule) -> list[str]:
    """Labelled frames from all over the training split."""
    summary = data.summary
    labelled = (
        np.unique(summary.box_frames)
        if isinstance(data, DetectionDataModule)
        else summary.has_point_labels.nonzero()[0]
    )
    rows = labelled if len(labelled) else np.arange(len(summary.point_counts))
    return [data.frames("train")[row] for row in rows[:: ceil_div(len(rows), PICTURES)]]


def _draw(path: Path, data: DataModule, frame: str) -> None:
    """The whole scan, so that what lies outside the range shows too."""
    scene = data.selection.select(read_checked(data.dataset, frame), data.dataset.point_classes)
    scene = recentre(scene, data.spec.recentre)
    if isinstance(data, DetectionDataModule):
        scene = replace(scene, boxes=crop(scene, data.spec.point_range).boxes)
        draw_boxes(path, scene, chips=_chips(data, frame), point_range=data.spec.point_range)
    else:
        draw_labels(path, scene, data.spec.classes)


def _chips(data: DetectionDataModule, frame: str) -> dict[str, np.ndarray]:
    """The first epoch's chips in this frame, as boxes, by kind."""
    if data.spec.chip_range is None or not isinstance(sampler := data.sampler(InputSpec()), ChipSampler):
        return {}
    chips = [chip for chip in sampler.chips(0) if data.labelled_frames[chip.frame] == frame]
    boxes = np.array([[*chip.centre, 0, sampler.side, sampler.side, 0, 0] for chip in chips]).reshape(-1, 7)
    positive = np.array([bool(chip.labels) for chip in chips], bool)
    return {"positive chips": boxes[positive], "negative chips": boxes[~positive]}
