"""One training run, from its config to its scores."""

import dataclasses
import logging

import torch
from lightning import Trainer
from pydantic import NonNegativeInt, PositiveInt

from pcdet_lite.api.console import print_report
from pcdet_lite.api.plan import describe_plan
from pcdet_lite.api.reports import audit_split, describe_data, model_page, name_of_data, name_of_model
from pcdet_lite.api.results import TrainResult
from pcdet_lite.checkpoints.load import Checkpoint, read_checkpoint
from pcdet_lite.checkpoints.plugins import import_plugins
from pcdet_lite.config.factory import make_datamodule, make_model, model_class
from pcdet_lite.config.instantiate import instantiate, validate
from pcdet_lite.config.nested import Config, Request
from pcdet_lite.config.revisions import as_first_released
from pcdet_lite.data.diagnostics import diagnose
from pcdet_lite.data.modules.base import DataModule
from pcdet_lite.data.modules.detection import DetectionDataModule
from pcdet_lite.data.splits import spread
from pcdet_lite.engine.callbacks.checkpointing import Checkpointing, Monitor
from pcdet_lite.engine.callbacks.exact_resume import ExactResume
from pcdet_lite.engine.callbacks.fast_math import FastMath
from pcdet_lite.engine.callbacks.mining import HardNegativeMining
from pcdet_lite.engine.callbacks.scoring import Scoring
from pcdet_lite.engine.callbacks.throughput import Throughput
from pcdet_lite.engine.callbacks.worst_frames import WorstFrames
from pcdet_lite.engine.distributed import launch_ranks, shared_folder
from pcdet_lite.engine.errors import explain_resource_errors, smaller_than
from pcdet_lite.engine.finetune import make_model_from
from pcdet_lite.engine.loggers import RunLoggers
from pcdet_lite.engine.pretrained import align_data, takes_network, with_network_of
from pcdet_lite.engine.resume import announce, checkpoint_to_resume, claim_folder, resumed_config, warn_of_new_split
from pcdet_lite.engine.run_dir import RunFolder
from pcdet_lite.engine.run_length import check_batch_counts, check_length
from pcdet_lite.engine.trainer import make_trainer, reach_total_batch
from pcdet_lite.lightning_compat import keyboard_interrupts, prepend_callback
from pcdet_lite.models.base import Model
from pcdet_lite.models.serialization import to_builtins
from pcdet_lite.report.charts import training_charts
from pcdet_lite.report.page import Page, spared
from pcdet_lite.structures import Finding, UserError

log = logging.getLogger(__name__)


def run(request: Request) -> TrainResult:
    import_plugins(request.config["plugins"])
    resumed = checkpoint_to_resume(request.config)
    pretrained = None
    if takes_network(request):
        pretrained = resumed or read_checkpoint(request.config["init_from"], request.config["plugins"])
        request = with_network_of(pretrained, request, resuming=resumed is not None)
    elif request.config.get("init_from") and not resumed:
        saved = read_checkpoint(request.config["init_from"], request.config["plugins"]).config
        as_first_released(request.config, saved, request.overridden_keys)
    config = request.config if resumed is None else resumed_config(request, resumed)
    loggers, step = RunLoggers(), resumed.step if resumed else 0
    with (
        launch_ranks(config["trainer"], before_exit=loggers.close) as ranks,
        shared_folder(ranks, claim_folder(config, resumed, chosen="run_dir" in request.overridden_keys)) as folder,
        loggers,
    ):
        if ranks.broadcast(step) != step:
            raise UserError("The nodes do not see the same checkpoint. Keep run_dir on storage that they share.")
        config["run_dir"] = str(folder.path)
        scores = _fit(config, folder, resumed, pretrained, loggers)
    if ranks.is_global_zero:
        log.info(f"\nRun folder: {folder.path}")
    return TrainResult(folder.path, folder.checkpoints / "best.ckpt", folder.checkpoints / "last.ckpt", scores)


def _fit(
    config: Config, folder: RunFolder, resumed: Checkpoint | None, pretrained: Checkpoint | None, loggers: RunLoggers
) -> dict[str, float]:
    seed = validate(NonNegativeInt, config["seed"], "seed")
    every = validate(PositiveInt | None, config["checkpoint_every"], "checkpoint_every")
    scoring = Scoring(instantiate(config["data"].get("benchmark"), "data.benchmark"), folder.pictures)
    checkpointing = Checkpointing(folder.checkpoints, config, scoring, _monitor(config, scoring), every)
    reporting, worst = validate(bool, config["report"], "report"), WorstFrames()
    autotune = config["trainer"].get("benchmark") is None and not config["trainer"].get("deterministic")
    fast_math = FastMath(validate(bool, config["tf32"], "tf32"), autotune)
    callbacks = [ExactResume(seed), fast_math, Throughput(), scoring, *[worst] * reporting, loggers, checkpointing]
    trainer = make_trainer(config["trainer"], folder.path, callbacks)
    check_length(trainer, resumed)
    datamodule, model, findings = _assemble(config, seed, resumed, pretrained, trainer)
    if validate(bool, config["compile"], "compile"):
        model.compile_stages()
    checkpointing.monitor.frames = datamodule.monitor_frames
    check_batch_counts(trainer, datamodule, model.input_spec)
    if isinstance(datamodule, DetectionDataModule) and datamodule.chips is not None:
        prepend_callback(trainer, HardNegativeMining(datamodule))
    log.info(describe_plan(trainer, datamodule, model, folder, config["trainer"].get("max_time")))

    if trainer.is_global_zero:
        if resumed:
            announce(resumed, config)
            warn_of_new_split(resumed, datamodule.dataset)
        trainer.loggers = loggers.open(config, folder, resumed.step if resumed else 0)
        folder.start(config)
    with keyboard_interrupts(), explain_resource_errors(smaller_than(datamodule.settings.batch_size)):
        trainer.fit(model, datamodule, ckpt_path=resumed.path if resumed else None, weights_only=True)
        if resumed and checkpointing.scored_step != trainer.global_step:  # it had no step left to take
            trainer.validate(model, datamodule, verbose=False)
        if datamodule.monitor_frames:
            datamodule.monitor_frames, checkpointing.monitoring = None, False
            trainer.validate(model, datamodule, verbose=False)
    if trainer.is_global_zero:
        folder.finish(scoring.report.scores)
        print_report(scoring.report)
        if config["trainer"].get("profiler"):
            log.info(f"\nProfile: {folder.path / 'profile'}")
        if reporting:
            with spared():
                findings = audit_split(datamodule, "val") if resumed else findings
                _page(config, datamodule, model, scoring, findings, worst, folder).write(folder.path)
    return dict(scoring.report.scores)


def _page(
    config: Config,
    datamodule: DataModule,
    model: Model,
    scoring: Scoring,
    findings: list[Finding],
    worst: WorstFrames,
    folder: RunFolder,
) -> Page:
    start = f", starting from {config['init_from']}" if config.get("init_from") else ""
    about = (
        f"Trained for {model.global_step:,} steps on {len(datamodule.frames('train')):,} frames of "
        f"{describe_data(config['data'])}{start}. "
        f"The last weights are scored on {len(scoring.records):,} validation frames."
    )
    title = f"{name_of_model(model, config)} on {name_of_data(config['data'])}"
    page = model_page(title, [about], datamodule, scoring.report, scoring.records, findings, worst.views)
    page.training = training_charts(folder.path / "metrics.csv")
    return page


def _monitor(config: Config, scoring: Scoring) -> Monitor:
    name = validate(str, config["monitor"], "monitor")
    if name.startswith("train/") or not (scoring.benchmark or name.startswith("val/")):
        raise UserError(f"monitor is {name}, but it must be a score of this dataset, such as val/mAP or val/mIoU.")
    return Monitor(name, validate(PositiveInt | None, config["patience"], "patience"))


def _assemble(
    config: Config, seed: int, resumed: Checkpoint | None, pretrained: Checkpoint | None, trainer: Trainer
) -> tuple[DataModule, Model, list[Finding]]:
    datamodule = make_datamodule(config["data"], model_class(config).task, seed, resumed.spec if resumed else None)
    if count := validate(PositiveInt | None, config["overfit_frames"], "overfit_frames"):
        few = spread(datamodule.frames("train"), count)
        datamodule.splits = {"train": few, "val": few}
    part = validate(PositiveInt | None, config["monitor_frames"], "monitor_frames")
    if part and part < len(datamodule.splits["val"]):
        datamodule.monitor_frames = part
    if total := validate(PositiveInt | None, config["total_batch_size"], "total_batch_size"):
        size, trainer.accumulate_grad_batches = reach_total_batch(
            total, datamodule.settings.batch_size, trainer.world_size
        )
        datamodule.settings = dataclasses.replace(datamodule.settings, batch_size=size)
    if pretrained and not resumed:
        align_data(datamodule, pretrained, config)
    findings = [] if resumed else diagnose(datamodule)
    _warn_of(findings)
    torch.manual_seed(seed)
    model = (make_model_from if config.get("init_from") and not resumed else make_model)(config, datamodule)
    config["optimizer"] = to_builtins(model.optimization)
    return datamodule, model, findings


def _warn_of(findings: list[Finding]) -> None:
    for finding in findings:
        if finding.severity == "serious":
            log.warning(f"Warning: {finding}")
    if others := sum(finding.severity == "warning" for finding in findings):
        log.warning(f"`pcdet-lite check` with the same data lists {others} lesser warning(s) about these files.")
