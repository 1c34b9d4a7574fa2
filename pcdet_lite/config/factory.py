"""From a config to the DataModule and the model, with every `auto` resolved on the way."""

import logging
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from pcdet_lite.config.instantiate import instantiate, locate, parameters, refuse_unknown, validate, validate_arguments
from pcdet_lite.config.nested import Config, get_key, set_key
from pcdet_lite.config.revisions import drop_unnamed_keys
from pcdet_lite.data.datasets.base import Dataset
from pcdet_lite.data.modules.base import DataModule
from pcdet_lite.data.modules.detection import DetectionDataModule
from pcdet_lite.data.modules.segmentation import SegmentationDataModule
from pcdet_lite.data.settings import DataSettings, Names
from pcdet_lite.data.stats.auto_space import rounded
from pcdet_lite.models.base import Model, file_columns
from pcdet_lite.models.optimization import Optimization
from pcdet_lite.structures import Choice, DataSpec, DataStats, Task, UserError

log = logging.getLogger(__name__)

DATAMODULES: dict[Task, type[DataModule]] = {"detection": DetectionDataModule, "segmentation": SegmentationDataModule}
SHARED_KEYS = [field.name for field in fields(DataSettings)]


def model_class(config: Config) -> type[Model]:
    cls = locate(config["model"].get("_target_"), "model")
    if not (isinstance(cls, type) and issubclass(cls, Model)):
        raise UserError(f"model._target_ is {config['model']['_target_']}, which is not a pcdet_lite model.")
    return cls


def make_dataset(section: Config) -> Dataset:
    """The keys under `data` that are not shared belong to the dataset."""
    if "_target_" not in section:
        raise UserError("No dataset is chosen. Add one to the command, such as data=kitti data.root=DIR.")
    accepted = parameters(locate(section["_target_"], "data"))
    if "root" in section and "root" not in accepted:
        raise UserError(
            f"data.root is set, but {section['_target_']} reads no folder. Add a dataset, such as data=kitti."
        )
    if isinstance(section.get("root"), str):  # no shell expands the ~ in data.root=~/scans
        section["root"] = str(Path(section["root"]).expanduser().absolute())
    refuse_unknown(section, ["_target_", *accepted, *SHARED_KEYS, "transforms", "benchmark"], "data")
    return instantiate({key: value for key, value in section.items() if key == "_target_" or key in accepted}, "data")


def make_datamodule(section: Config, task: Task | None, seed: int = 0, spec: DataSpec | None = None) -> DataModule:
    """With no `task`, that of the dataset's labels."""
    dataset = make_dataset(section)
    task = task or _task_of(dataset)
    settings = validate(DataSettings, {key: section[key] for key in SHARED_KEYS if key in section}, "data")
    transforms = instantiate(section.get("transforms") or [], "data.transforms")
    if not isinstance(transforms, list) or not all(map(callable, transforms)):
        raise UserError("data.transforms must be a list, each entry with the _target_ of a transform.")
    return DATAMODULES[task](dataset, transforms=transforms, seed=seed, spec=spec, **vars(settings))


def derive_data(config: Config, datamodule: DataModule) -> tuple[DataSpec, DataStats]:
    """Measure the data. The values chosen for `auto` under `data` are written into `config`."""
    spec, stats = datamodule.spec, datamodule.stats
    adopt(config, "data", datamodule.choices)
    return spec, stats


def make_model(config: Config, datamodule: DataModule) -> Model:
    """Build `config["model"]` for this data. The values chosen for `auto` are written into `config`."""
    optimization = validate(Optimization, config.get("optimizer") or {}, "optimizer")
    spec, stats = derive_data(config, datamodule)
    drop_unnamed_keys(config["model"], model_class(config))
    # `choose` computes with the settings that are stated, so a mistake in one must be named first.
    stated = {key: value for key, value in constructor_settings(config).items() if _is_plain({key: value})}
    validate_arguments(model_class(config), stated, "model")
    adopt(config, "model", model_class(config).choose(spec, stats, config["model"]), spec.length_scale)
    settings = constructor_settings(config)
    model = instantiate(settings, "model", data=spec)
    if "freeze" not in settings:
        model.freeze_stages(validate(Names, config["model"].get("freeze"), "model.freeze"))
    model.optimization, model.columns = optimization, file_columns(datamodule.dataset)
    return model


def constructor_settings(config: Config) -> Config:
    """The keys under `model` that build it. `freeze` applies to any model, unless its class takes that itself."""
    takes_freeze = "freeze" in parameters(model_class(config))
    return {key: value for key, value in config["model"].items() if key != "freeze" or takes_freeze}


def _task_of(dataset: Dataset) -> Task:
    some = (dataset.splits().get("train") or dataset.frames())[:3]
    return "segmentation" if dataset.point_classes and all(dataset.boxes(f) is None for f in some) else "detection"


def _is_plain(value: Any) -> bool:
    """Whether there is nothing in it to choose or to build."""
    if isinstance(value, Mapping):
        return "_target_" not in value and all(map(_is_plain, value.values()))
    return all(map(_is_plain, value)) if isinstance(value, list) else value != "auto"


def adopt(config: Config, section: str, choices: Mapping[str, Choice], length_scale: float = 1.0) -> None:
    for name, choice in choices.items():
        key = f"{section}.{name}"
        if get_key(config, key) == "auto":
            set_key(config, key, choice.value)
            text = _shown(choice.value)
            if choice.is_length and length_scale != 1:
                own = np.vectorize(rounded)(np.multiply(choice.value, length_scale)).tolist()
                text += f", which is {_shown(own)} in the data's unit"
            log.info(f"{key} = {text}  ({choice.reason})")


def _shown(value: Any) -> str:
    """As it would be typed in an override."""
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{key}: {_shown(item)}' for key, item in value.items())}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_shown, value))}]"
    return str(value).lower() if isinstance(value, bool) else str(value)
