"""Read checkpoints without running anything that they hold, and write them atomically."""

import importlib
import io
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins import TorchCheckpointIO

from pcdet_lite.io.atomic import atomic_write
from pcdet_lite.models.base import Model
from pcdet_lite.models.detector import Detector
from pcdet_lite.models.record import CHECKPOINT_KEY, EXPORTING_PACKAGES, FORMAT_VERSION
from pcdet_lite.runs.build import build, checked
from pcdet_lite.runs.config import Config, get_key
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
        model = build(self.model_settings, "model", data=self.spec)
        model.columns = get_key(self.config, "data.columns")
        if checked(bool | None, tile, "tile") is not None and isinstance(model, Detector):  # a segmenter always tiles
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
    for target in _targets(record):
        if not _is_trusted(target, plugins):
            raise UserError(
                f"{path} names {target}, which is not a class of pcdet-lite or of a plugin, so it was not loaded.\n"
                f"If you trust that module, list it: plugins=[{target.rpartition('.')[0]}]."
            )
    spec = checked(DataSpec, record["data_spec"], "data_spec")
    step = content.get("global_step", 0)
    epochs = get_key(content, "loops.fit_loop.epoch_progress.current.processed") or 0
    return Checkpoint(path, record["model"], spec, record.get("config", {}), content["state_dict"], step, epochs)


def import_plugins(plugins: Sequence[str] | str | None) -> list[str]:
    names = [plugins] if isinstance(plugins, str) else list(plugins or ())
    for name in names:
        try:
            importlib.import_module(name)
        except ModuleNotFoundError as error:
            raise UserError(f"plugins lists {name}, which cannot be imported: {error}. Is it on PYTHONPATH?") from error
    return names


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning writes through the system's temporary folder, where a full disk can cost the old checkpoint too."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        content = io.BytesIO()  # torch's own file writer hides the reason for a failure
        torch.save(checkpoint, content)
        try:
            with atomic_write(path) as temporary, temporary.open("wb") as file:
                file.write(content.getbuffer())
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise UserError(f"Cannot save {path}: {error.strerror}. Any earlier checkpoint is intact.") from error


def _targets(settings: Any) -> Iterator[str]:
    if isinstance(settings, dict):
        if "_target_" in settings:
            yield str(settings["_target_"])
        settings = list(settings.values())
    if isinstance(settings, list | tuple):
        for item in settings:
            yield from _targets(item)


def _is_trusted(target: str, plugins: Sequence[str]) -> bool:
    def in_plugin(module: str) -> bool:
        return any(f"{module}.".startswith(f"{plugin}.") for plugin in plugins)

    module, _, name = target.rpartition(".")
    if module in EXPORTING_PACKAGES:
        return name in getattr(importlib.import_module(module), "__all__", ())
    if not in_plugin(module):
        return False
    try:
        cls = getattr(importlib.import_module(module), name, None)
    except ModuleNotFoundError:
        return False
    # Not whatever the plugin happens to import.
    return isinstance(cls, type) and in_plugin(cls.__module__)
