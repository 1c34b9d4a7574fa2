"""One training run, from its config to its scores."""

import dataclasses
import logging
from pathlib import Path

import torch
from pydantic import NonNegativeInt, PositiveInt

from pcdet_lite.models.record import plain
from pcdet_lite.runs.assemble import make_datamodule, make_model, model_class
from pcdet_lite.runs.build import build, checked
from pcdet_lite.runs.checkpoint import Checkpoint, import_plugins
from pcdet_lite.runs.command import Request
from pcdet_lite.runs.config import Config
from pcdet_lite.runs.console import print_report
from pcdet_lite.runs.folder import RunFolder
from pcdet_lite.runs.loggers import close_loggers, make_loggers
from pcdet_lite.runs.resume import checkpoint_to_resume, resumed_config
from pcdet_lite.runs.saving import Saving
from pcdet_lite.runs.scoring import Scoring
from pcdet_lite.runs.trainer import make_trainer, reach_total_batch

log = logging.getLogger(__name__)


def train(request: Request) -> float | None:
    """Returns the final value of `monitor`, which sweepers optimise."""
    import_plugins(request.config["plugins"])
    resumed = checkpoint_to_resume(request.config)
    config = request.config if resumed is None else resumed_config(request, resumed)
    folder = _run_folder(config, resumed, chosen="run_dir" in request.typed)
    config["run_dir"] = str(folder.path)
    if config["data"].get("root"):
        config["data"]["root"] = str(Path(config["data"]["root"]).expanduser().absolute())

    seed = checked(NonNegativeInt, config["seed"], "seed")
    every = checked(PositiveInt | None, config["checkpoint_every"], "checkpoint_every")
    total_batch = checked(PositiveInt | None, config["total_batch_size"], "total_batch_size")
    scoring = Scoring(build(config["data"].get("benchmark"), "data.benchmark"), folder.pictures)
    saving = Saving(folder.checkpoints, config, scoring, checked(str, config["monitor"], "monitor"), every)
    loggers = make_loggers(config, folder)
    trainer = make_trainer(config["trainer"], folder, [scoring, saving], loggers)

    datamodule = make_datamodule(config["data"], model_class(config).task, seed, resumed.spec if resumed else None)
    if total_batch is not None:
        size, trainer.accumulate_grad_batches = reach_total_batch(
            total_batch, datamodule.settings.batch_size, trainer.world_size
        )
        datamodule.settings = dataclasses.replace(datamodule.settings, batch_size=size)
    torch.manual_seed(seed)
    model = make_model(config, datamodule)
    config["optimizer"] = plain(model.optimization)
    log.info(
        f"Training {type(model).__name__} ({sum(p.numel() for p in model.parameters()):,} parameters) on "
        f"{datamodule.stats.frames:,} frames, and validating on {len(datamodule.frames('val')):,}."
    )

    if trainer.is_global_zero:
        folder.start(config)
    failed = True
    try:
        trainer.fit(model, datamodule, ckpt_path=resumed.path if resumed else None, weights_only=True)
        if not scoring.report.scores and resumed:  # it had finished already
            trainer.validate(model, datamodule, verbose=False)
        failed = False
    finally:
        close_loggers(loggers, failed)
    if trainer.is_global_zero:
        folder.finish(scoring.report.scores)
        print_report(scoring.report)
        log.info(f"\nRun folder: {folder.path}")
    return scoring.report.scores.get(saving.monitor)


def _run_folder(config: Config, resumed: Checkpoint | None, chosen: bool) -> RunFolder:
    """A run continues in its own folder, from its last checkpoint. From any other it branches into a new one."""
    wanted = Path(config["run_dir"]).expanduser().absolute()
    if resumed and resumed.path.parts[-2:] == ("checkpoints", "last.ckpt"):
        home = resumed.path.absolute().parents[1]
        if not chosen or home.resolve() == wanted.resolve():
            return RunFolder(home)
    if config["resume"] == "auto" and not (wanted / "metrics.json").exists():
        return RunFolder(wanted)  # new, or killed before its first checkpoint
    return RunFolder.new(str(wanted), chosen)
