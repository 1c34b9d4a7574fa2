"""Where the curves go: always metrics.csv, and Weights & Biases by default."""

import os
from typing import Literal

from lightning.pytorch.loggers import CSVLogger, Logger, WandbLogger

from pcdet_lite.runs.build import call, checked, refuse_unknown
from pcdet_lite.runs.config import Config
from pcdet_lite.runs.folder import RunFolder


def make_loggers(config: Config, folder: RunFolder) -> list[Logger]:
    settings = dict(config["logger"])
    kind = checked(Literal["wandb", "csv"], settings.pop("kind", None), "logger.kind")
    loggers: list[Logger] = [CSVLogger(folder.path, name="", version="")]
    if kind == "wandb":
        loggers.append(call(_wandb, settings, "logger", folder=folder, config=config))
    else:
        refuse_unknown(settings, ["kind"], "logger")
    return loggers


def close_loggers(loggers: list[Logger], failed: bool) -> None:
    if any(isinstance(logger, WandbLogger) for logger in loggers):
        import wandb

        wandb.finish(exit_code=int(failed))  # or the next job of a sweep would continue this run


def _wandb(
    folder: RunFolder,
    config: Config,
    project: str,
    entity: str | None,
    name: str | None,
    tags: list[str],
    mode: Literal["auto", "online", "offline", "disabled"],
) -> WandbLogger:
    import wandb

    chosen = os.environ.get("WANDB_MODE") if mode == "auto" else mode
    chosen = chosen or ("online" if wandb.login(prompt=False, verify=False) else "offline")
    return WandbLogger(
        name=name or folder.path.name,
        save_dir=folder.path,
        project=project,
        entity=entity,
        tags=tags,
        config=config,
        mode=chosen,
        settings=wandb.Settings(quiet=True, console="off"),
    )
