"""Read checkpoints without running anything that they hold."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from pcdet_lite.checkpoints.plugins import import_plugins, is_trusted, targets
from pcdet_lite.config.instantiate import instantiate, validate
from pcdet_lite.config.nested import Config, get_key
from pcdet_lite.models.base import Model
from pcdet_lite.models.detector import Detector
from pcdet_lite.models.serialization import CHECKPOINT_KEY, FORMAT_VERSION
from pcdet_lite.structures import DataSpec, UserError


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    model_settings: Config
    spec: DataSpec
    config: Config  # of the run that wrote it; empty from a user's own Trainer
    weights: dict[str, torch.Tensor]
    step: int
    epochs: int  # that it has finished

    def model(self, tile: bool | None = None) -> Model:
        model = instantiate(self.model_settings, "model", data=self.spec)
        model.columns = get_key(self.config, "data.columns")
        if validate(bool | None, tile, "tile") is not None and isinstance(model, Detector):  # a segmenter always tiles
            model.tile = bool(tile)
        try:
            model.load_state_dict(self.weights)
        except RuntimeError as error:
            raise UserError(f"The weights in {self.path} do not fit its model. {error}") from error
        return model.eval()


def load(path: str | os.PathLike, *, plugins: Sequence[str] = (), device: str | torch.device = "cpu") -> Any:
    """The model in a checkpoint, ready to `predict`. `plugins` lists your own modules whose classes it may name."""
    return read_checkpoint(path, plugins).model().to(device)


def read_checkpoint(path: str | os.PathLike, plugins: Sequence[str] = ()) -> Checkpoint:
    path = Path(path).expanduser()
    if not path.is_file():
        raise UserError(f"There is no checkpoint at {path}. A run keeps them in checkpoints/best.ckpt and last.ckpt.")
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # torch raises many kinds for a damaged file
        raise UserError(
            f"{path} is no checkpoint: it is cut short, damaged, or holds more than tensors and plain types."
        ) from error
    record = content.get(CHECKPOINT_KEY) if isinstance(content, dict) else None
    if not isinstance(record, dict) or "format_version" not in record:
        raise UserError(f"{path} was not written by pcdet-lite.")
    if record["format_version"] != FORMAT_VERSION:
        raise UserError(
            f"{path} has format version {record['format_version']}, not {FORMAT_VERSION}. Upgrade pcdet-lite."
        )
    plugins = import_plugins(plugins)
    for target in targets(record):
        if not is_trusted(target, plugins):
            raise UserError(
                f"{path} names {target}, which is not a class of pcdet-lite or of a plugin, so it was not loaded.\n"
                f"If you trust that module, list it: plugins=[{target.rpartition('.')[0]}]."
            )
    spec = validate(DataSpec, record["data_spec"], "data_spec")
    step = content.get("global_step", 0)
    epochs = get_key(content, "loops.fit_loop.epoch_progress.current.processed") or 0
    return Checkpoint(path, record["model"], spec, record.get("config", {}), content["state_dict"], step, epochs)
