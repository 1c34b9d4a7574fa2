"""Where the curves go: always metrics.csv, and Weights & Biases by default."""

import os
from types import TracebackType
from typing import TYPE_CHECKING, Literal, Self

from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import Logger, TensorBoardLogger

from pcdet_lite.config.instantiate import call, refuse_unknown, validate
from pcdet_lite.config.nested import Config
from pcdet_lite.engine.callbacks.scoring import Scoring
from pcdet_lite.engine.loggers.csv_log import CsvLog
from pcdet_lite.engine.run_dir import RunFolder
from pcdet_lite.lightning_compat import find_callback
from pcdet_lite.models.base import Model
from pcdet_lite.structures.errors import require_extra

if TYPE_CHECKING:
    from pcdet_lite.engine.loggers.wandb_log import WandbLog


class RunLoggers(Callback):
    """Opens the loggers on the first rank, shows each validation in W&B, and closes it with the run's exit status."""

    def __init__(self) -> None:
        self.wandb: WandbLog | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        self.close(0 if error is None else 1)

    def open(self, config: Config, folder: RunFolder, first_step: int) -> list[Logger]:
        settings = dict(config["logger"])
        kind = validate(Literal["wandb", "csv", "tensorboard"], settings.pop("kind", None), "logger.kind")
        csv = CsvLog(folder.path / "metrics.csv", first_step)
        if kind == "wandb":
            os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # the client would leave it on even offline
            from pcdet_lite.engine.loggers.wandb_log import WandbLog  # wandb takes a second to import

            self.wandb = call(WandbLog, settings, "logger", folder=folder, config=config)
            return [self.wandb, csv]
        refuse_unknown(settings, ["kind"], "logger")
        return [csv] if kind == "csv" else [_tensorboard(folder, first_step), csv]

    def close(self, status: int = 1) -> None:
        if self.wandb:
            self.wandb.close(status)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.wandb and not trainer.sanity_checking:
            scoring = find_callback(trainer, Scoring)
            assert isinstance(pl_module, Model) and scoring is not None
            self.wandb.show(scoring, pl_module)


def _tensorboard(folder: RunFolder, first_step: int) -> Logger:
    require_extra("tensorboard", "logger=tensorboard", "tensorboard")
    return TensorBoardLogger(folder.path, "tensorboard", "", default_hp_metric=False, purge_step=first_step)
