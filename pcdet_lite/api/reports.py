"""The report of each command."""

import logging
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from pcdet_lite.config.nested import Config
from pcdet_lite.config.presets import preset_of
from pcdet_lite.data.diagnostics import diagnose
from pcdet_lite.data.modules.base import DataModule
from pcdet_lite.metrics.evaluator import BoxRecord
from pcdet_lite.metrics.report import Report, Table
from pcdet_lite.models.base import Model
from pcdet_lite.report.advice import Advice, audit_advice
from pcdet_lite.report.detection import add_detections
from pcdet_lite.report.gallery import read_views
from pcdet_lite.report.issues import ranked_issues
from pcdet_lite.report.page import Page
from pcdet_lite.report.segmentation import add_segmentations
from pcdet_lite.report.sequence import SCANS, add_sequence, result_view
from pcdet_lite.report.views import View
from pcdet_lite.structures import Finding, UserError

HEADLINE = ("mAP", "mAP_3d", "mIoU", "accuracy", "HOTA", "NDS")


def scores_page(title: str, about: list[str], report: Report) -> Page:
    headline = {key: value for key, value in report.scores.items() if key.partition("/")[2] in HEADLINE}
    page = Page(title, about, headline, tables=list(report.tables))
    (page.footnotes if any(headline.values()) else page.notes).extend(report.notes)  # they explain a score of 0
    return page


def model_page(
    title: str,
    about: list[str],
    data: DataModule,
    report: Report,
    records: Mapping[str, Any],
    findings: Sequence[Finding],
    worst: Sequence[View],
) -> Page:
    """For a model's results on a split. `records` are those of `Scoring`, and `worst` the views of `WorstFrames`."""
    page = scores_page(title, about, report)
    page.advice = audit_advice(findings)
    if not records:
        page.notes.append("No frame was scored.")
    elif data.task == "detection":
        add_detections(page, data, records, report, findings)
    else:
        add_segmentations(page, data, records, report, findings, worst)
    return page


def add_tracks(page: Page, data: DataModule, sequence: Mapping[str, BoxRecord]) -> None:
    frames = islice(sequence.items(), SCANS // 2)
    views = [result_view(f"Tracks in {frame}", data.dataset.read(frame), each.detections) for frame, each in frames]
    add_sequence(page, "Tracks, and the worst frames", views)


def check_page(
    config: Config,
    data: DataModule,
    frames: Sequence[str],
    tables: list[Table],
    findings: Sequence[Finding],
    refusal: UserError | None,
) -> Page:
    """`refusal` is what would stop a training."""
    page = Page(f"Check of {name_of_data(config['data'])}", [], tables=tables)
    page.advice = audit_advice(findings, ("serious", "warning"))
    if refusal is not None:
        cause, _, step = str(refusal).partition("\n")
        page.about, page.advice = ["This would stop a training."], [Advice(cause, step), *page.advice]
        return page
    counts = " and ".join(f"{len(data.frames(split)):,} {split}" for split in ("train", "val"))
    page.about = [f"{counts} frames. Nothing would stop a training, and there are {len(page.advice)} warning(s)."]
    page.notes = [f"{each.finding} {each.step}" for each in [*page.advice[3:], *audit_advice(findings, ("note",))]]
    page.issues = ranked_issues([], findings, data.dataset)
    page.views_title = "Some frames and their labels"
    page.views = read_views(data, {frame: frame for frame in frames}, page.issues)
    return page


def audit_split(data: DataModule, split: str) -> list[Finding]:
    """What `check` finds in the files of one split. The others are not read."""
    frames = data.frames(split)
    alone = data.with_splits({"train": frames, "val": frames})
    logging.disable(logging.WARNING)  # the audit's own notices speak of a training
    try:
        return [finding for finding in diagnose(alone) if finding.places]
    except UserError:  # such a split can be scored, though it could not be trained on
        return []
    finally:
        logging.disable(logging.NOTSET)


def name_of_model(model: Model, config: Config) -> str:
    return preset_of(config.get("model", {})) or type(model).__name__


def name_of_data(settings: Config) -> str:
    kind = str(settings.get("_target_", "the data")).rpartition(".")[2]
    return Path(settings["root"]).expanduser().resolve().name if settings.get("root") else kind


def describe_data(settings: Config) -> str:
    return str(Path(settings["root"]).expanduser().absolute()) if settings.get("root") else name_of_data(settings)
