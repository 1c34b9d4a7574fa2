"""Merge nested settings."""

from collections.abc import Mapping
from typing import Any


def merged(old: Any, new: Any) -> Any:
    """`new` over `old`. A dict with no `_target_` changes only its own keys in the dict below it."""
    if not (isinstance(old, Mapping) and isinstance(new, Mapping)) or "_target_" in new:
        return new
    return {**old, **{key: merged(old.get(key), value) for key, value in new.items()}}
