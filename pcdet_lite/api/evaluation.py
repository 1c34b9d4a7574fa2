"""Score a checkpoint on a split, or a folder of result files."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal

from pydantic import PositiveFloat

from pcdet_lite.api.console import print_report
from pcdet_lite.api.reports import (
    add_tracks,
    audit_split,
    describe_data,
    model_page,
    name_of_data,
    name_of_model,
    scores_page,
)
from pcdet_lite.api.results import EvaluateResult
from pcdet_lite.api.tracks import ScoreThreshold, Tracking, report_tracks, require_ids, timelines, track_records
from pcdet_lite.checkpoints.load import Checkpoint, read_checkpoint
from pcdet_lite.checkpoints.plugins import import_plugins, require_trusted
from pcdet_lite.config.factory import make_datamodule
from pcdet_lite.config.instantiate import instantiate, validate
from pcdet_lite.config.nested import Config, Request, with_keys
from pcdet_lite.data.modules.base import DataModule
from pcdet_lite.engine.callbacks.scoring import Scoring
from pcdet_lite.engine.callbacks.worst_frames import WorstFrames
from pcdet_lite.engine.distributed import launch_ranks, shared_folder
from pcdet_lite.engine.resume import FIXED_DATA_KEYS, refuse_changes, warn_of_new_split
from pcdet_lite.engine.run_dir import RunFolder
from pcdet_lite.engine.trainer import make_trainer
from pcdet_lite.lightning_compat import keyboard_interrupts
from pcdet_lite.metrics.report import Report
from pcdet_lite.models import Detector
from pcdet_lite.models.base import Model
from pcdet_lite.report.page import Page, spared
from pcdet_lite.structures import UserError

log = logging.getLogger(__name__)


def run(request: Request) -> EvaluateResult:
    config = request.config
    if (config["ckpt"] is None) == (config["results"] is None):
        raise UserError("Give either ckpt=CHECKPOINT, or results=DIR data=kitti data.root=DIR.")
    validate(Literal["train", "val", "test"], config["split"], "split")
    validate(bool, config["report"], "report")
    import_plugins(config["plugins"])
    claim = RunFolder.claim(config["run_dir"], chosen="run_dir" in request.overridden_keys)
    with launch_ranks(config["trainer"]) as ranks, shared_folder(ranks, claim) as folder:
        report, make_page = (_score_results if config["ckpt"] is None else _score_checkpoint)(request, folder)
        if ranks.is_global_zero:
            folder.finish(report.scores)
            print_report(report)
            if folder.submission.exists():
                log.info(f"\nSubmission files: {folder.submission}")
            if config["report"]:
                with spared():
                    make_page().write(folder.path)
            log.info(f"\nRun folder: {folder.path}")
    return EvaluateResult(folder.path, dict(report.scores))


def _score_results(request: Request, folder: RunFolder) -> tuple[Report, Callable[[], Page]]:
    config = request.config
    if config["track"]:
        raise UserError("track=true needs a checkpoint. Give ckpt= in place of results=.")
    datamodule = make_datamodule(config["data"], "detection")
    benchmark = instantiate(config["data"].get("benchmark"), "data.benchmark")
    if not hasattr(benchmark, "score_results"):
        raise UserError("results= scores KITTI result files, and this dataset has no such benchmark. Use data=kitti.")
    references = [datamodule.dataset.reference(frame) for frame in datamodule.frames(config["split"])]
    report = benchmark.score_results(references, Path(config["results"]).expanduser())
    folder.start(config)
    about = (
        f"The files in {config['results']}, scored on {len(references):,} frames of {describe_data(config['data'])}."
    )
    return report, partial(scores_page, f"Results on {name_of_data(config['data'])}", [about], report)


def _score_checkpoint(request: Request, folder: RunFolder) -> tuple[Report, Callable[[], Page]]:
    checkpoint = read_checkpoint(request.config["ckpt"], request.config["plugins"])
    config: Config = request.config | {"data": _data_section(request, checkpoint)}
    if "data.point_range" in request.overridden_keys:
        if config["tile"] or (checkpoint.spec.chip_range and config["tile"] is None):
            raise UserError(
                "Tiles cover all of a scene, so data.point_range would not limit the scores. Leave it out, or set "
                "tile=false."
            )
        checkpoint = checkpoint.with_range(config["data"]["point_range"])
        config["data"]["point_range"] = list(checkpoint.spec.point_range)
    model = checkpoint.model(config["tile"], config["tta"])
    datamodule = make_datamodule(config["data"], model.task, spec=checkpoint.spec)
    datamodule.test_split = config["split"]
    warn_of_new_split(checkpoint, datamodule.dataset)
    datamodule.frames(config["split"])

    scoring = Scoring(
        instantiate(config["data"].get("benchmark"), "data.benchmark"), folder.pictures, folder.submission
    )
    tracking = _tracking(config, model, datamodule, scoring.benchmark)
    rate, split, worst = validate(PositiveFloat | None, config["rate"], "rate"), config["split"], WorstFrames()
    moments = timelines(datamodule.dataset, datamodule.frames(split), rate) if tracking else []
    trainer = make_trainer(config["trainer"], folder.path, [scoring, worst] if config["report"] else [scoring])
    if trainer.is_global_zero:
        folder.start(config)
    with keyboard_interrupts():
        trainer.test(model, datamodule, verbose=False)
    report, records, sequences = scoring.report, scoring.records, []
    if tracking and trainer.is_global_zero:
        sequences = track_records(tracking, moments, records)
        report |= report_tracks(sequences, split, scoring.benchmark, folder.submission)

    def make_page() -> Page:
        trained_on = f", trained on {describe_data(checkpoint.config['data'])}" if checkpoint.config else ""
        about = [
            f"{checkpoint.path}{trained_on}.",
            f"Scored on {len(records):,} {split} frames of {describe_data(config['data'])}.",
        ]
        title = f"{name_of_model(model, checkpoint.config)} on {name_of_data(config['data'])}"
        page = model_page(title, about, datamodule, report, records, audit_split(datamodule, split), worst.views)
        if sequences:
            add_tracks(page, datamodule, sequences[0])
        return page

    return report, make_page


def _tracking(config: Config, model: Model, datamodule: DataModule, benchmark: object) -> Tracking | None:
    if not validate(bool, config["track"], "track"):
        if config["score_threshold"] is not None:
            raise UserError(
                "score_threshold is for track=true. Average precision covers every threshold: leave it out."
            )
        return None
    if not isinstance(model, Detector):
        raise UserError("track=true follows boxes, and this model labels points. Leave it out.")
    require_ids(datamodule.dataset, datamodule.frames(config["split"]), benchmark)
    return Tracking(model, validate(ScoreThreshold, config["score_threshold"], "score_threshold"))


def _data_section(request: Request, checkpoint: Checkpoint) -> Config:
    """The checkpoint's data with the typed keys changed. Another dataset keeps what the model was fitted to."""
    composed, saved = request.config, checkpoint.config
    if not saved:
        return composed["data"]
    typed = [key for key in request.overridden_keys if key.startswith("data.")]
    fixed = [f"data.{key}" for key in FIXED_DATA_KEYS]
    if "data" in request.overridden_keys and composed["data"].get("_target_") != saved["data"]["_target_"]:
        saved = with_keys(composed, saved, fixed)
    # The machine's own settings are not the checkpoint's to choose.
    config = with_keys(saved, composed, ["data.cache_dir", "data.num_workers", *typed])
    refuse_changes(checkpoint, config, [key for key in fixed if key != "data.point_range"])
    require_trusted(checkpoint.path, config["data"], composed["plugins"], named=composed)
    return config["data"]
