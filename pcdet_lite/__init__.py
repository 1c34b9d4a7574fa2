"""Train 3DSSD, CenterPoint and KPConv on your own lidar data."""

import importlib
import importlib.util
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pcdet_lite.checkpoints.load import load
    from pcdet_lite.config.presets import build_datamodule, build_model
    from pcdet_lite.engine.callbacks.scoring import Scoring
    from pcdet_lite.structures import UserError

__all__ = ["Scoring", "UserError", "build_datamodule", "build_model", "load"]

# Imported on first use: `--help` must not wait for torch, and the ops must not need Lightning.
_MODULES = {
    "Scoring": "engine.callbacks.scoring",
    "UserError": "structures",
    "build_datamodule": "config.presets",
    "build_model": "config.presets",
    "load": "checkpoints.load",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    if name.isidentifier() and not name.startswith("_") and importlib.util.find_spec(f"{__name__}.{name}"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
