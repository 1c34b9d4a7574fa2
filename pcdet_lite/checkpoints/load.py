"""Read checkpoints without running anything that they hold."""

import logging
import math
import os
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from pcdet_lite.checkpoints.migrations import Content, migrate
from pcdet_lite.checkpoints.plugins import require_trusted
from pcdet_lite.config.instantiate import instantiate, validate
from pcdet_lite.config.nested import Config, get_key
from pcdet_lite.data.settings import Range
from pcdet_lite.lightning_compat import finished_epochs
from pcdet_lite.models.base import Model
from pcdet_lite.models.detector import Detector
from pcdet_lite.models.serialization import CHECKPOINT_KEY
from pcdet_lite.structures import DataSpec, UserError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Checkpoint:
    """What a checkpoint says about its model and its run."""

    path: Path
    model_settings: Config
    spec: DataSpec
    config: Config  # of the run that wrote it; empty from a user's own Trainer
    weights: dict[str, torch.Tensor]
    step: int
    epochs: int  # that it has finished
    columns: Sequence[str] | None = None  # of point files that name none
    best_thresholds: dict[str, float] = field(default_factory=dict)  # by class, from the last validation

    def model(self, tile: bool | None = None, tta: bool = False) -> Model:
        model = instantiate(self.model_settings, "model", data=self.spec)
        model.columns, model.tta = self.columns, validate(bool, tta, "tta")
        model.mirrors = self._mirrors()
        if tta and not model.mirrors:
            log.warning("tta=true changes nothing here, since this model has learned from no mirrored scans.")
        tile = validate(bool | None, tile, "tile")
        if isinstance(model, Detector):  # a segmenter always tiles
            model.tile, model.best_thresholds = model.tile if tile is None else tile, dict(self.best_thresholds)
        try:
            model.load_state_dict(self.weights)
        except RuntimeError as error:
            raise UserError(f"The weights in {self.path} do not fit its model. {error}") from error
        return model.eval()

    def _mirrors(self) -> list[int]:
        """The axes that training mirrored. Where that is not recorded, those along which the range is symmetric."""
        if (augment := get_key(self.config, "data.augment")) is None:
            return [axis for axis in (0, 1) if math.isclose(self.spec.view[axis], -self.spec.view[axis + 3])]
        turns_around = augment.get("rotation", 0) > 3  # then the model has seen objects face every way
        return [axis for axis, key in enumerate(("flip_x", "flip_y")) if augment.get(key) or turns_around]

    def with_range(self, point_range: Any) -> "Checkpoint":
        """The checkpoint for one pass over this range. A voxel grid keeps its z, which its weights depend on."""
        bounds, trained = list(validate(Range, point_range, "data.point_range")), self.spec.view
        if bounds[2::3] != list(trained[2::3]) and self.model().input_spec.grid_multiple:
            bounds[2::3] = trained[2::3]
            log.warning(f"The voxel grid keeps its z from {trained[2]:g} to {trained[5]:g}. Only x and y change.")
        return replace(self, spec=replace(self.spec, point_range=tuple(bounds), chip_range=None))


def load(path: str | os.PathLike, *, plugins: Sequence[str] = (), device: str | torch.device = "cpu") -> Any:
    """Load a trained `Detector` or `Segmenter`, in eval mode.

    Args:
        path: A checkpoint, such as `RUN/checkpoints/best.ckpt`.
        plugins: Modules of your own whose classes the checkpoint may name.
        device: Where the model runs, such as `cuda`.

    Returns:
        The model. Its `predict` takes a path or an array of points.

    Raises:
        UserError: The file is missing or damaged, or names a class from a module that is not in `plugins`.
    """
    return read_checkpoint(path, plugins).model().to(device)


def read_checkpoint(path: str | os.PathLike, plugins: Sequence[str] = (), named: Config | None = None) -> Checkpoint:
    """Read a checkpoint whose model is safe to build. Whoever builds from its `config` must check that part too.

    `named` is the command's own config. The classes in it need no plugin.
    """
    path = Path(path).expanduser()
    content = read_content(path)
    record = content[CHECKPOINT_KEY]
    require_trusted(path, record["model"], plugins, named)
    spec = validate(DataSpec, record["data_spec"], "data_spec")
    config, step, epochs = record.get("config", {}), content.get("global_step", 0), finished_epochs(content)
    columns, thresholds = get_key(config, "data.columns") or record.get("columns"), record.get("best_thresholds", {})
    return Checkpoint(path, record["model"], spec, config, content["state_dict"], step, epochs, columns, thresholds)


def read_content(path: Path) -> Content:
    """All that a checkpoint holds, in today's format, on the CPU."""
    if not path.is_file():
        raise UserError(f"There is no checkpoint at {path}. A run keeps them in checkpoints/best.ckpt and last.ckpt.")
    try:
        if zipfile.is_zipfile(path):  # torch does not compare the checksums that it wrote
            with zipfile.ZipFile(path) as archive:
                if damaged := archive.testzip():
                    raise zipfile.BadZipFile(f"{damaged} fails its checksum")
        content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # torch raises many kinds for a damaged file
        raise UserError(
            f"{path} is no checkpoint: it is cut short, damaged, or holds more than tensors and plain types.\n"
            "Copy it again, or use another checkpoint of its run."
        ) from error
    record = content.get(CHECKPOINT_KEY) if isinstance(content, dict) else None
    if not isinstance(record, dict) or "format_version" not in record:
        raise UserError(f"{path} was not written by pcdet-lite.")
    return migrate(content, path)
