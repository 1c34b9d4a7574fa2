"""Runs and classes from before the small presets were improved go on as they began."""

import inspect
import logging
from collections.abc import Collection, Mapping
from typing import Any

from pcdet_lite.config.nested import Config, flatten, get_key, set_key

log = logging.getLogger(__name__)

# The keys that the small presets gained in the first revision and in the second, with the values that turn them off.
IOU_KEYS = dict.fromkeys(("model.head.iou_loss", "model.head.iou_power", "model.iou_loss", "model.sensor_dropout"))
LATER_KEYS = dict.fromkeys(("model.detach_offsets", "model.refiner_width"))
ADDED_KEYS = IOU_KEYS | LATER_KEYS | {"optimizer.freeze_norms": 0.0}
RUN_LENGTH = ("trainer.max_epochs", "trainer.check_val_every_n_epoch")  # which changed with them
REVISED_KEYS = (*ADDED_KEYS, *RUN_LENGTH)


def is_first_release(saved: Config) -> bool:
    return "freeze_norms" not in saved.get("optimizer", {"freeze_norms": 0})


def as_begun(config: Config, saved: Config, typed: Collection[str]) -> None:
    """For resuming: turn off in `config` the added keys that the run had off, and then keep the run's length.

    Keys that the user typed stay. Any other difference between the two is left for the caller to refuse.
    """
    if (earlier := _off_in(saved, config, ADDED_KEYS)) or is_first_release(saved):
        _set(config, earlier | {key: get_key(saved, key) for key in RUN_LENGTH}, typed)


def as_first_released(config: Config, saved: Config, typed: Collection[str]) -> None:
    """For fine-tuning: a checkpoint of the first release keeps its head, which predicts no IoU."""
    if is_first_release(saved):
        _set(config, _off_in(saved, config, IOU_KEYS), typed)


def drop_unnamed_keys(settings: Config, model: type) -> None:
    """A user's class with methods of its own gets the later keys only if its `__init__` names them."""
    methods = {name: getattr(model, name) for name in ("__init__", "losses", "detect") if hasattr(model, name)}
    own = {name: method for name, method in methods.items() if not method.__module__.startswith("pcdet_lite.")}
    if not own:
        return
    named = inspect.signature(own["__init__"]).parameters if "__init__" in own else ()
    for name in (key.removeprefix("model.") for key in LATER_KEYS):
        if name not in named and settings.pop(name, None):
            log.warning(f"model.{name} is left out. To use it, name it in the __init__ of {model.__name__}.")


def _off_in(saved: Config, config: Config, keys: Mapping[str, Any]) -> Config:
    today, then = flatten(config), flatten(saved)
    return {key: off for key, off in keys.items() if today.get(key) and not then.get(key)}


def _set(config: Config, values: Config, typed: Collection[str]) -> None:
    for key, value in values.items():
        if key not in typed:
            set_key(config, key, value)
