"""The run in Weights & Biases. Whatever goes wrong there, training goes on."""

import logging
import os
import shlex
import threading
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal

import wandb
from lightning.pytorch.loggers import Logger

from pcdet_lite.config.nested import Config
from pcdet_lite.engine.callbacks.scoring import Scoring
from pcdet_lite.engine.loggers.wandb_media import report_media, scene_media
from pcdet_lite.engine.run_dir import RunFolder
from pcdet_lite.models.base import Model

log = logging.getLogger(__name__)

STEP = "trainer/global_step"  # W&B's own step cannot go back, as a resumed run does
PATIENCE = {"init_timeout": 30.0, "finish_timeout": 300.0}  # seconds, unless WANDB_INIT_TIMEOUT and the like are set


class WandbLog(Logger):
    """The arguments after `config` are the keys under `logger`. `experiment` is the `wandb.Run`."""

    name, version = "wandb", ""

    def __init__(
        self,
        folder: RunFolder,
        config: Config,
        project: str,
        entity: str | None,
        name: str | None,
        tags: list[str],
        mode: Literal["auto", "online", "offline", "disabled"],
        upload_best: bool,
    ) -> None:
        self.best = folder.checkpoints / "best.ckpt" if upload_best else None
        self.experiment: Any = None
        self._closing, self._warned = threading.Lock(), False
        group = os.environ.get("WANDB_RUN_GROUP")
        name = name or "/".join(filter(None, [group, folder.path.name]))
        timeouts = {key: float(os.environ.get(f"WANDB_{key.upper()}", usual)) for key, usual in PATIENCE.items()}
        with self._spared():
            self.experiment = _start(
                mode,
                dir=folder.path,
                id=_run_id(folder),
                project=project,
                entity=entity,
                group=group,
                name=name,
                tags=tags,
                config=config,
                resume="allow",  # offline too, or `wandb sync` would start the run again at each requeue
                allow_val_change=True,
                settings=wandb.Settings(silent=True, console="off", **timeouts),  # type: ignore[arg-type]
            )
            self.experiment.define_metric("*", step_metric=STEP)
            _announce(self.experiment)

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        """The config was given at the start."""

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        with self._spared():
            self.experiment.log({**metrics, STEP: step})

    def show(self, scoring: Scoring, model: Model) -> None:
        with self._spared():
            media = report_media(scoring.report, model.data.classes)
            for scene, prediction in scoring.examples:
                media |= scene_media(scene, prediction)
            self.log_metrics(media, model.global_step - 1)

    def close(self, status: int) -> None:
        with self._closing:
            with self._spared():
                if status == 0 and self.best and self.best.exists():
                    self.experiment.log_artifact(self.best, f"model-{self.experiment.id}", "model", aliases=["best"])
            with self._spared():
                self.experiment.finish(exit_code=status)

    @contextmanager
    def _spared(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # its client raises many kinds
            if not self._warned:
                log.warning(f"W&B failed ({error}). Training goes on, and metrics.csv has the curves.")
            self._warned = True


def _start(mode: str, **options: Any) -> Any:
    try:
        if mode == "auto":
            mode = os.environ.get("WANDB_MODE") or ("online" if wandb.login(prompt=False, verify=False) else "offline")
        if mode == "online":
            return wandb.init(mode="online", **options)
    except Exception as error:
        log.warning(f"W&B cannot be reached ({str(error).strip()}). Logging offline.")
        wandb.teardown()  # or the failed attempt keeps the run's id in use
        mode = "offline"
    return wandb.init(mode=mode, **options)  # type: ignore[arg-type]


def _announce(run: Any) -> None:
    if run.disabled:
        return
    if run.offline:
        command = shlex.join(["wandb", "sync", run.settings.sync_dir])
        log.info(f"W&B logs offline. Turn it off with logger=csv, or upload the log later with: {command}")
    else:
        log.info(f"Watch the run at {run.url}")


def _run_id(folder: RunFolder) -> str:
    """The id belongs to the folder: a run resumed there keeps it, and a branch into another gets its own."""
    path = folder.path / "wandb" / "run_id"
    if not path.exists():
        folder.write("wandb/run_id", uuid.uuid4().hex[:12])
    return path.read_text(encoding="utf-8").strip()
