"""Continue a run from its checkpoint, with the settings that it derived."""

from pathlib import Path
from typing import Any

from pcdet_lite.runs.checkpoint import Checkpoint, read_checkpoint
from pcdet_lite.runs.command import Request
from pcdet_lite.runs.config import Config, flatten, get_key, with_keys
from pcdet_lite.structures import UserError

# What the weights were fitted to.
FIXED_DATA_KEYS = ("classes", "features", "feature_scaling", "point_range", "recentre", "ground_height", "length_scale")


def checkpoint_to_resume(config: Config) -> Checkpoint | None:
    if config["resume"] is None:
        return None
    if config["resume"] != "auto":
        return read_checkpoint(config["resume"], config["plugins"])
    last = Path(config["run_dir"]).expanduser() / "checkpoints" / "last.ckpt"
    return read_checkpoint(last, config["plugins"]) if last.exists() else None


def resumed_config(request: Request, checkpoint: Checkpoint) -> Config:
    """The saved config with the typed keys changed. If presets are named again: theirs, with `auto` as it was."""
    saved, composed = checkpoint.config, request.config
    if not saved:
        raise UserError(f"{checkpoint.path} comes from another program's Trainer, and holds no config to resume.")
    if {"model", "data", "experiment"} & set(request.typed):
        config = with_keys(composed, saved, [key for key, value in flatten(composed).items() if value == "auto"])
        config = with_keys(config, composed, ["resume"])
    else:
        config = with_keys(saved, composed, [*request.typed, "resume", "run_dir", "plugins"])
    refuse_changes(checkpoint, config, ["model", *(f"data.{key}" for key in FIXED_DATA_KEYS)])
    return config


def refuse_changes(checkpoint: Checkpoint, config: Config, keys: list[str]) -> None:
    before, after = (
        flatten({key: _comparable(get_key(side, key)) for key in keys}) for side in (checkpoint.config, config)
    )
    changed = [key for key in before | after if before.get(key) != after.get(key)]
    if changed:
        lines = "\n".join(f"  {key}: {before.get(key)} -> {after.get(key)}"[:200] for key in changed)
        raise UserError(f"{checkpoint.path} was trained with other settings:\n{lines}\nKeep them as they were.")


def _comparable(value: Any) -> Any:
    return [value] if isinstance(value, str) else value  # `Car` means `[Car]`
