"""The model presets, for programs that do not use Hydra."""

from typing import Any

import yaml

from pcdet_lite.config.factory import make_model
from pcdet_lite.config.nested import CONF_DIR, Config, flatten, get_key
from pcdet_lite.data.modules.base import DataModule
from pcdet_lite.models.base import Model
from pcdet_lite.structures import UserError


def build_model(preset: str, datamodule: DataModule, **settings: Any) -> Model:
    """A new model for this data, with the preset's network and optimizer. `settings` replace keys under `model`."""
    presets = _presets()
    if preset not in presets:
        raise UserError(f"There is no model preset {preset!r}. Choose one of {', '.join(presets)}.")
    config = presets[preset]
    return make_model({"model": config["model"] | settings, "optimizer": config["optimizer"]}, datamodule)


def preset_of(settings: Config) -> str | None:
    """The preset that these keys under `model` came from, unchanged."""
    for name, preset in _presets().items():
        if all(value in ("auto", get_key(settings, key)) for key, value in flatten(preset["model"]).items()):
            return name
    return None


def _presets() -> dict[str, Config]:
    paths = sorted((CONF_DIR / "model").glob("*.yaml"))
    return {path.stem: yaml.safe_load(path.read_text(encoding="utf-8")) for path in paths}
