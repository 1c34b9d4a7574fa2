"""Which classes a checkpoint may name: those that we export, and those of the user's plugins."""

import importlib
from collections.abc import Iterator, Sequence
from typing import Any

from pcdet_lite.models.serialization import EXPORTING_PACKAGES
from pcdet_lite.structures import UserError


def import_plugins(plugins: Sequence[str] | str | None) -> list[str]:
    names = [plugins] if isinstance(plugins, str) else list(plugins or ())
    for name in names:
        try:
            importlib.import_module(name)
        except ModuleNotFoundError as error:
            raise UserError(f"plugins lists {name}, which cannot be imported: {error}. Is it on PYTHONPATH?") from error
    return names


def targets(settings: Any) -> Iterator[str]:
    if isinstance(settings, dict):
        if "_target_" in settings:
            yield str(settings["_target_"])
        settings = list(settings.values())
    if isinstance(settings, list | tuple):
        for item in settings:
            yield from targets(item)


def is_trusted(target: str, plugins: Sequence[str]) -> bool:
    def in_plugin(module: str) -> bool:
        return any(f"{module}.".startswith(f"{plugin}.") for plugin in plugins)

    module, _, name = target.rpartition(".")
    if module in EXPORTING_PACKAGES:
        return name in getattr(importlib.import_module(module), "__all__", ())
    if not in_plugin(module):
        return False
    try:
        cls = getattr(importlib.import_module(module), name, None)
    except ModuleNotFoundError:
        return False
    # Not whatever the plugin happens to import.
    return isinstance(cls, type) and in_plugin(cls.__module__)
