"""Configs as plain nested dicts, addressed by dotted keys."""

import copy
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pcdet_lite.structures.mappings import merged

Config = dict[str, Any]

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds conf/ inside the package, and a checkout beside it.
CONF_DIR = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


@dataclass(frozen=True)
class Request:
    """What a job is asked to do."""

    config: Config  # composed and resolved, in plain types
    overridden_keys: tuple[str, ...]  # the keys and groups that the command line set
    with_model: Callable[[str], Config] | None = None  # composes the config again, as if `model=` named this preset


def get_key(config: Any, key: str) -> Any:
    """The value at `key`, or None."""
    for part in key.split("."):
        if isinstance(config, list):
            config = config[int(part)]
        else:
            config = config.get(part) if isinstance(config, dict) else None
    return config


def set_key(config: Any, key: str, value: Any) -> None:
    *parents, last = key.split(".")
    for part in parents:
        if isinstance(config, dict) and not isinstance(config.get(part), dict | list):
            config[part] = {}
        config = config[int(part) if isinstance(config, list) else part]
    config[int(last) if isinstance(config, list) else last] = value


def merge_key(config: Any, key: str, value: Any) -> None:
    """`set_key`, but a dict with no `_target_` changes only its own keys in the dict that is there."""
    set_key(config, key, merged(get_key(config, key), value))


def key_of(override: str) -> str:
    """The key that a Hydra override sets."""
    return override.partition("=")[0].lstrip("+~")


def with_keys(config: Config, source: Config, keys: Iterable[str]) -> Config:
    """A copy of `config` that takes these keys from `source`."""
    changed = copy.deepcopy(config)
    for key in keys:
        set_key(changed, key, get_key(source, key))
    return changed


def flatten(config: Config, prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in config.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) and value else {f"{prefix}{key}": value}
    return flat
