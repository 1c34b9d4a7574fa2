"""Continue a run from its checkpoint, with the settings that it derived."""

import logging
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from pcdet_lite.checkpoints.load import Checkpoint, read_checkpoint
from pcdet_lite.checkpoints.plugins import require_trusted
from pcdet_lite.config.compose import with_defaults
from pcdet_lite.config.nested import Config, Request, flatten, get_key, with_keys
from pcdet_lite.config.revisions import as_begun, is_first_release
from pcdet_lite.data.datasets.kitti import Kitti
from pcdet_lite.engine.hardware import HARDWARE_KEYS
from pcdet_lite.engine.run_dir import NOTHING_TO_RESUME, RunFolder
from pcdet_lite.models.optimization import Optimization
from pcdet_lite.structures import UserError

log = logging.getLogger(__name__)

# What the weights were fitted to.
FIXED_DATA_KEYS = (
    "classes",
    "features",
    "feature_scaling",
    "point_range",
    "recentre",
    "ground_height",
    "length_scale",
    "chips",
    "chip_size",
)
# The keys that naming a group changes. The run's length and precision stay as they were.
GROUP_KEYS = {"trainer": [f"trainer.{key}" for key in HARDWARE_KEYS], "sweep": [], "debug": []}


def checkpoint_to_resume(config: Config) -> Checkpoint | None:
    if config["resume"] is None:
        return None
    if config["resume"] != "auto":
        return read_checkpoint(config["resume"], config["plugins"], named=config)
    last = Path(config["run_dir"]).expanduser() / "checkpoints" / "last.ckpt"
    if not last.exists():
        return None
    try:
        return read_checkpoint(last, config["plugins"], named=config)
    except UserError as error:
        if not (best := last.with_name("best.ckpt")).exists():
            raise
        raise UserError(f"{error}\nTo go on from the best one instead: resume={best}, in another run_dir.") from error


def resumed_config(request: Request, checkpoint: Checkpoint) -> Config:
    """The saved config with the typed keys changed. If presets are named again: theirs, with `auto` as it was."""
    saved, composed = checkpoint.config, request.config
    if not saved:
        raise UserError(f"{checkpoint.path} comes from another program's Trainer, and holds no config to resume.")
    if {"model", "data", "experiment"} & set(request.overridden_keys):
        config = composed
        as_begun(config, saved, request.overridden_keys)
    else:
        typed = [key for name in request.overridden_keys for key in GROUP_KEYS.get(name, [name])]
        config = with_keys(with_defaults("train", saved), composed, [*typed, "resume", "run_dir", "plugins"])
    derived = [key for key, value in flatten(config).items() if value == "auto" and key.startswith(("data.", "model."))]
    config = with_keys(config, saved, [key for key in derived if key != "data.num_workers"])
    config["optimizer"] = {"name": Optimization.name} | config["optimizer"]
    refuse_changes(checkpoint, config, ["model", "optimizer.name", *(f"data.{key}" for key in FIXED_DATA_KEYS)])
    require_trusted(checkpoint.path, config, config["plugins"], named=composed)
    return config


def claim_folder(config: Config, resumed: Checkpoint | None, chosen: bool) -> AbstractContextManager[RunFolder]:
    """A run continues in its own folder, from its last checkpoint. From any other it branches into a new one."""
    wanted = Path(config["run_dir"]).expanduser().absolute()
    if resumed and resumed.path.absolute().parts[-2:] == ("checkpoints", "last.ckpt"):
        home = resumed.path.absolute().parents[1]
        if not chosen or home.resolve() == wanted.resolve():
            return RunFolder.claim(home, chosen=True, reuse=not RunFolder(home).is_foreign())
    auto, ours = config["resume"] == "auto", not RunFolder(wanted).is_foreign()
    if auto and not chosen:
        log.warning(NOTHING_TO_RESUME)
    # Killed before its first checkpoint, it starts again.
    unsaved = not any((wanted / name).exists() for name in ("metrics.json", "checkpoints/best.ckpt"))
    return RunFolder.claim(wanted, chosen, reuse=chosen and unsaved and auto and ours, resumable=ours and not auto)


def warn_of_new_split(checkpoint: Checkpoint, dataset: object) -> None:
    if is_first_release(checkpoint.config) and isinstance(dataset, Kitti) and dataset.assumes_standard_split:
        log.warning(
            f"KITTI now gets its standard split here. If {checkpoint.path} was trained without ImageSets, it has seen "
            "most of these validation frames, and its scores will be too high."
        )


def announce(checkpoint: Checkpoint, config: Config) -> None:
    keys = [key for key in config if key not in ("resume", "run_dir")]
    log.info(f"Resuming {checkpoint.path} after step {checkpoint.step}.")
    if changes := _differences(with_defaults("train", checkpoint.config), config, keys):
        log.info(f"These settings change:\n{changes}")


def refuse_changes(checkpoint: Checkpoint, config: Config, keys: list[str]) -> None:
    if changes := _differences(checkpoint.config, config, keys):
        raise UserError(f"{checkpoint.path} was trained with other settings:\n{changes}\nKeep them as they were.")


def _differences(saved: Config, config: Config, keys: list[str]) -> str:
    before, after = (flatten({key: get_key(side, key) for key in keys}) for side in (saved, config))
    changed = [key for key in before | after if _comparable(before.get(key)) != _comparable(after.get(key))]
    return "\n".join(f"  {key}: {before.get(key)} -> {after.get(key)}"[:200] for key in changed)


def _comparable(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_comparable(item) for item in value] if len(value) != 1 else _comparable(value[0])  # `Car` is `[Car]`
    return value
