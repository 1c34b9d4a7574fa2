"""Runs that were started before the small presets were improved go on as they began."""

from collections.abc import Collection

from pcdet_lite.config.nested import Config, flatten, get_key, set_key

# The keys that the small presets have gained since their first release, each with the value that turns it off.
ADDED_KEYS = {
    "model.detach_offsets": None,
    "model.head.iou_loss": None,
    "model.head.iou_power": None,
    "model.iou_loss": None,
    "model.refiner_width": None,
    "model.sensor_dropout": None,
    "optimizer.freeze_norms": 0.0,
}
RUN_LENGTH = ("trainer.max_epochs", "trainer.check_val_every_n_epoch")  # which changed with them
REVISED_KEYS = (*ADDED_KEYS, *RUN_LENGTH)


def is_first_release(saved: Config) -> bool:
    return "freeze_norms" not in saved.get("optimizer", {"freeze_norms": 0})


def as_released(config: Config, saved: Config, typed: Collection[str], section: str = "") -> None:
    """Turn off in `config` what `saved` is too old to know, and then keep its length. Only keys below `section` change.

    Keys that the user typed stay. Any other difference between the two is left for the caller to refuse.
    """
    today, then = flatten(config), flatten(saved)
    earlier = {key: off for key, off in ADDED_KEYS.items() if today.get(key) and key not in then}
    if earlier or is_first_release(saved):
        earlier |= {key: get_key(saved, key) for key in RUN_LENGTH}
    for key, value in earlier.items():
        if key.startswith(section) and key not in typed:
            set_key(config, key, value)
