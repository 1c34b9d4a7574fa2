"""The cache: plain arrays derived from a dataset, built on first use and stored outside it."""

import hashlib
import json
import logging
import re
import shutil
import zlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from filelock import FileLock

from pcdet_lite.structures import UserError

log = logging.getLogger(__name__)

# Raise it when what a cache holds changes its meaning.
CACHE_VERSION = 2
MANIFEST = "manifest.json"  # each file's size, time and checksum
PARTIAL_NAME = re.compile(r"[a-z0-9]+-[0-9a-f]{20}\.partial")  # the cache folder may also hold a user's own files


def fingerprint(files: Iterable[Path], *settings: object) -> str:
    """A key that changes with the `repr` of a setting, or with a file's path, size or time."""
    digest = hashlib.sha256(repr((CACHE_VERSION, settings)).encode())
    for path in files:
        status = path.stat() if path.exists() else None
        digest.update(repr((str(path.absolute()), status and (status.st_size, status.st_mtime_ns))).encode())
    return digest.hexdigest()[:20]


def full_repr(value: Any) -> str:
    """Like `repr`, but with a hash for each array, tensor or table, since their `repr` leaves out most values."""
    if isinstance(value, np.ndarray) and value.dtype == object:
        return full_repr(value.tolist())
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{value.shape}{hashlib.sha256(value.ravel().view(np.uint8).data).hexdigest()}"
    if hasattr(value, "detach"):  # torch
        return full_repr(value.detach().cpu().numpy())
    if hasattr(value, "to_numpy"):  # pandas and its like
        return repr(value) + full_repr(value.to_numpy())
    if is_dataclass(value) and not isinstance(value, type):
        return type(value).__name__ + full_repr([getattr(value, field.name) for field in fields(value) if field.repr])
    if isinstance(value, dict):
        return full_repr(list(value.items()))
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(full_repr, value))}]"
    return repr(value)


def cached_folder(cache_dir: str | Path | None, name: str, key: str, fill: Callable[[Path], None]) -> Path:
    """The folder that `fill` wrote for this key. Jobs that start together fill it once. A damaged one is rebuilt."""
    root = Path(cache_dir).expanduser() if cache_dir else platformdirs.user_cache_path("pcdet-lite")
    folder = root / f"{name}-{key}"
    _remove_abandoned_builds(root)
    if _is_intact(folder):
        return folder
    try:
        root.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not _is_intact(folder):
                if folder.exists():
                    log.warning(f"The cache {folder} is damaged. Building it again.")
                    shutil.rmtree(folder)
                _build(folder, fill)
    except OSError as error:
        raise UserError(
            f"Cannot build the cache in {root}: {error}.\nSet data.cache_dir to a writable folder."
        ) from error
    return folder


def cached_arrays(
    cache_dir: str | Path | None, name: str, key: str, build: Callable[[], Mapping[str, np.ndarray]]
) -> dict[str, np.ndarray]:
    """What `build` returns, mapped read-only from the cache, so that loader workers share one copy."""
    return load_arrays(cached_folder(cache_dir, name, key, lambda folder: save_arrays(folder, build())))


def save_arrays(folder: Path, arrays: Mapping[str, np.ndarray]) -> None:
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array, allow_pickle=False)


def load_arrays(folder: Path) -> dict[str, np.ndarray]:
    return {path.stem: np.asarray(np.load(path, mmap_mode="r")) for path in folder.glob("*.npy")}


def map_values(path: Path, dtype: type) -> np.ndarray:
    """Map a file of raw values as an [N] array. Such files are written in pieces, so they may exceed the memory."""
    return np.asarray(np.memmap(path, dtype, "r")) if path.stat().st_size else np.zeros(0, dtype)


class Mapped:
    """A dataclass whose arrays are mapped from the cache. A spawned worker maps them again, and copies none."""

    def __reduce__(self: Any) -> tuple:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))


def _build(folder: Path, fill: Callable[[Path], None]) -> None:
    """Fill a temporary folder and rename it, so that `folder` appears whole or not at all."""
    partial = folder.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    try:
        fill(partial)
        files = {
            path.name: [path.stat().st_size, path.stat().st_mtime_ns, _checksum(path)] for path in partial.iterdir()
        }
        (partial / MANIFEST).write_text(json.dumps(files))
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _is_intact(folder: Path) -> bool:
    """Whether the files match the manifest. A file is read only if its time has changed, as it may be very large."""
    try:
        for name, (size, time, checksum) in json.loads((folder / MANIFEST).read_bytes()).items():
            status = (folder / name).stat()
            if status.st_size != size or (status.st_mtime_ns != time and _checksum(folder / name) != checksum):
                return False
    except (OSError, ValueError):
        return False
    return True


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return checksum


def _remove_abandoned_builds(root: Path) -> None:
    """Delete the temporary folders of killed jobs. A job that is still building holds its folder's lock."""
    for partial in root.glob("*.partial"):
        if PARTIAL_NAME.fullmatch(partial.name):
            with suppress(OSError), FileLock(partial.with_suffix(".lock"), timeout=0):  # Timeout is an OSError
                shutil.rmtree(partial)
