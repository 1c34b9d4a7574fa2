"""Runs that were started before the small presets were improved go on as they began."""

from collections.abc import Collection

from pcdet_lite.config.nested import Config, flatten, get_key, set_key

# The keys of the small detectors that have changed since the first release, which had no optimizer.freeze_norms.
REVISED_KEYS = (
    "model.iou_loss",
    "model.sensor_dropout",
    "model.head.iou_loss",
    "model.head.iou_power",
    "optimizer.freeze_norms",
    "trainer.max_epochs",
    "trainer.check_val_every_n_epoch",
)


def is_first_release(saved: Config) -> bool:
    return "freeze_norms" not in saved.get("optimizer", {"freeze_norms": 0})


def as_first_released(config: Config, saved: Config, typed: Collection[str], section: str = "") -> None:
    """If `saved` comes from the first release, give `config` its values of the revised keys below `section`.

    Keys that the user typed stay. Any other difference between the two is left for the caller to refuse.
    """
    if not is_first_release(saved):
        return
    for key in set(REVISED_KEYS).intersection(flatten(config)).difference(typed):
        if key.startswith(section):
            set_key(config, key, get_key(saved, key) or (0.0 if key.startswith("optimizer") else None))
