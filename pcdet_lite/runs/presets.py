"""The model presets, for programs that do not use Hydra."""

from typing import Any

import yaml

from pcdet_lite.data.datamodule import DataModule
from pcdet_lite.models.base import Model
from pcdet_lite.runs.assemble import make_model
from pcdet_lite.runs.config import CONF_DIR
from pcdet_lite.structures import UserError


def build_model(preset: str, datamodule: DataModule, **settings: Any) -> Model:
    """A new model for this data, with the preset's network and optimizer. `settings` replace keys under `model`."""
    presets = {path.stem: path for path in sorted((CONF_DIR / "model").glob("*.yaml"))}
    if preset not in presets:
        raise UserError(f"There is no model preset {preset!r}. Choose one of {', '.join(presets)}.")
    config = yaml.safe_load(presets[preset].read_text(encoding="utf-8"))
    return make_model({"model": config["model"] | settings, "optimizer": config["optimizer"]}, datamodule)
