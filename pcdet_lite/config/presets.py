"""Build the presets' models and DataModules in Python, for a Trainer of one's own."""

from typing import Any

from pcdet_lite.config.compose import compose_preset, compose_request
from pcdet_lite.config.factory import DATAMODULES, make_datamodule, make_model, model_class
from pcdet_lite.config.nested import CONF_DIR, Config, flatten, get_key, merge_key
from pcdet_lite.config.revisions import REVISED_KEYS
from pcdet_lite.data.datasets.base import Dataset
from pcdet_lite.data.modules.base import DataModule
from pcdet_lite.models.base import Model
from pcdet_lite.models.serialization import to_builtins
from pcdet_lite.structures import UserError
from pcdet_lite.structures.mappings import merged

MODEL_PRESETS = sorted(path.stem for path in (CONF_DIR / "model").glob("*.yaml"))


def build_model(preset: str, datamodule: DataModule, **settings: Any) -> Model:
    """Build a preset's network and optimizer for a dataset.

    Args:
        preset: A name that `model=` takes, such as `centerpoint_pillar_small`.
        datamodule: The data whose classes, range and features the model gets. `build_datamodule` makes the one that
            the preset is meant to train with.
        **settings: Keys under `model`. A dict with no `_target_` changes only its own keys, as in
            `head={"width": 16}`. A stage may also be a class, or a `functools.partial` of one.

    Returns:
        A `Detector` or `Segmenter` with random weights.
    """
    return make_model(_model_preset(preset, "model", settings), datamodule)


def build_datamodule(preset: str, data: str | Dataset = "demo", **settings: Any) -> DataModule:
    """Build the DataModule that `train model=PRESET data=DATA` would, with the preset's chips, batch and augmentation.

    Args:
        preset: A name that `model=` takes.
        data: A name that `data=` takes, or a `Dataset`.
        **settings: Keys under `data`, such as `root` and `classes`, and `seed` for the sampling and augmentation.

    Returns:
        A `DetectionDataModule` or `SegmentationDataModule`, by the preset's task.

    Example:
        >>> data = build_datamodule("centerpoint_pillar_small", "kitti", root="datasets/kitti")
        >>> model = build_model("centerpoint_pillar_small", data)
    """
    seed, transforms = settings.pop("seed", 0), settings.pop("transforms", ())
    config = _model_preset(preset, "data", {} if isinstance(data, str) else merged(data.default_settings, settings))
    task = model_class(config).task
    if isinstance(data, str):
        keys = {f"data.{key}": to_builtins(value) for key, value in settings.items()}
        section = compose_request("train", {"model": preset, "data": data} | keys).config["data"]
        return make_datamodule(section | {"transforms": list(transforms)}, task, seed)
    return DATAMODULES[task](data, seed=seed, transforms=transforms, **config.get("data", {}))


def preset_of(settings: Config, changed_share: float = 0) -> str | None:
    """The preset that these keys under `model` came from, with at most this share of its keys changed."""
    given, shares = flatten(settings), {}
    for name in MODEL_PRESETS:
        stated = flatten(compose_preset("model", name)["model"])
        keys = [key for key in stated if f"model.{key}" not in REVISED_KEYS or key in given]
        if stated["_target_"] == settings.get("_target_"):
            shares[name] = sum(stated[key] not in ("auto", get_key(settings, key)) for key in keys) / len(keys)
            if not shares[name]:
                return name
    return min((name for name in shares if shares[name] <= changed_share), key=shares.__getitem__, default=None)


def _model_preset(name: str, section: str, settings: Config) -> Config:
    if name not in MODEL_PRESETS:
        raise UserError(f"There is no model preset {name!r}. Choose one of {', '.join(MODEL_PRESETS)}.")
    config = compose_preset("model", name)
    for key, value in settings.items():
        merge_key(config, f"{section}.{key}", value)
    return config
