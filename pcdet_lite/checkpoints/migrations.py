"""Bring a checkpoint of an earlier format up to today's, one version at a time."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from pcdet_lite.models import serialization
from pcdet_lite.structures import UserError

Content = dict[str, Any]

# Each function takes a checkpoint's content in the format that is its key, and returns it in the next.
MIGRATIONS: dict[int, Callable[[Content], Content]] = {}


def migrate(content: Content, path: Path) -> Content:
    key, newest = serialization.CHECKPOINT_KEY, serialization.FORMAT_VERSION
    while (version := content[key]["format_version"]) != newest:
        if not isinstance(version, int) or version not in MIGRATIONS:
            raise UserError(f"{path} has format version {version}, and ours end at {newest}. Upgrade pcdet-lite.")
        content = MIGRATIONS[version](content)
        content[key]["format_version"] = version + 1
    return content
