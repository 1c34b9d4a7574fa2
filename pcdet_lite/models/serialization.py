"""How a checkpoint describes its model, in plain types."""

import dataclasses
import functools
import importlib
import sys
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

import numpy as np

CHECKPOINT_KEY = "pcdet_lite"
FORMAT_VERSION = 1
EXPORTING_PACKAGES = ("pcdet_lite.data", "pcdet_lite.metrics", "pcdet_lite.models", "pcdet_lite.nn")


def public_name(cls: type) -> str:
    """Return the import path that a checkpoint records. For our classes it is the exported one, which never moves."""
    for package in EXPORTING_PACKAGES:
        module = importlib.import_module(package) if f"{cls.__module__}.".startswith(f"{package}.") else None
        if module and cls.__name__ in module.__all__:
            return f"{package}.{cls.__name__}"
    parts = cls.__module__.split(".")
    modules = (".".join(parts[:length]) for length in range(1, len(parts)))
    exporter = next((name for name in modules if vars(sys.modules[name]).get(cls.__name__) is cls), cls.__module__)
    return f"{exporter}.{cls.__qualname__}"


def to_builtins(value: Any) -> Any:
    """Turn settings into dicts, lists, strings and numbers, which `torch.load(weights_only=True)` can read."""
    if isinstance(value, type):
        value = functools.partial(value)
    if isinstance(value, functools.partial) and isinstance(value.func, type) and not value.args:
        return {"_target_": public_name(value.func), "_partial_": True, **to_builtins(value.keywords)}
    if dataclasses.is_dataclass(value):
        return {field.name: to_builtins(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, str | PurePath):
        return str(value)
    if isinstance(value, Mapping):
        return {to_builtins(key): to_builtins(item) for key, item in value.items()}
    if isinstance(value, Sequence):
        return [to_builtins(item) for item in value]
    if value is None or isinstance(value, bool | int | float):
        return value
    raise TypeError(
        f"A checkpoint cannot hold {value!r}. Use plain types, dataclasses, or a class's partial by keyword."
    )
