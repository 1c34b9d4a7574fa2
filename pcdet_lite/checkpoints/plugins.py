"""Which classes a checkpoint may name: those that we export, and those of the user's plugins."""

import importlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pcdet_lite.models.serialization import EXPORTING_PACKAGES
from pcdet_lite.structures import UserError


def import_plugins(plugins: Sequence[str] | str | None) -> list[str]:
    """Import the user's modules, and return their names."""
    names = [plugins] if isinstance(plugins, str) else list(plugins or ())
    for name in names:
        try:
            importlib.import_module(name)
        except ModuleNotFoundError as error:
            raise UserError(f"plugins lists {name}, which cannot be imported: {error}. Is it on PYTHONPATH?") from error
    return names


def require_trusted(path: Path, settings: Any, plugins: Sequence[str] | str | None, named: Any = None) -> None:
    """Refuse settings from the checkpoint at `path` that would build a class which the user has not allowed.

    Allowed are the classes that we export, those that `plugins` define, and those in the user's own settings, `named`.
    """
    modules, allowed = import_plugins(plugins), set(_targets(named))
    for target in _targets(settings):
        if target not in allowed and not _is_trusted(target, modules):
            raise UserError(
                f"{path} names {target}, which is not a class of pcdet-lite or of a plugin, so it was not loaded.\n"
                f"If you trust that module, list it: plugins=[{target.rpartition('.')[0]}]."
            )


def _targets(settings: Any) -> Iterator[str]:
    if isinstance(settings, dict):
        if "_target_" in settings:
            yield str(settings["_target_"])
        settings = list(settings.values())
    if isinstance(settings, list | tuple):
        for item in settings:
            yield from _targets(item)


def _is_trusted(target: str, plugins: Sequence[str]) -> bool:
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
