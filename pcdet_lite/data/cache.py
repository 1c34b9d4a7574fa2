"""Things built on first use and kept outside the dataset, as plain arrays."""

import hashlib
import shutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from filelock import FileLock

from pcdet_lite.structures import UserError

# Raise it when what a cache holds changes its meaning.
CACHE_VERSION = 1


def fingerprint(files: Iterable[Path], *settings: object) -> str:
    """A key that changes with the `repr` of a setting, or with a file's path, size or time."""
    digest = hashlib.sha256(repr((CACHE_VERSION, settings)).encode())
    for path in files:
        status = path.stat() if path.exists() else None
        digest.update(repr((str(path.absolute()), status and (status.st_size, status.st_mtime_ns))).encode())
    return digest.hexdigest()[:20]


def cached_folder(cache_dir: str | Path | None, name: str, key: str, fill: Callable[[Path], None]) -> Path:
    """The folder that `fill` wrote for this key. It appears whole, and jobs that start together fill it once."""
    root = Path(cache_dir).expanduser() if cache_dir else platformdirs.user_cache_path("pcdet-lite")
    folder, partial = root / f"{name}-{key}", root / f"{name}-{key}.partial"
    if folder.is_dir():
        return folder
    try:
        root.mkdir(parents=True, exist_ok=True)
        with FileLock(root / f"{name}-{key}.lock"):
            if not folder.is_dir():
                shutil.rmtree(partial, ignore_errors=True)  # left by a killed job
                partial.mkdir()
                try:
                    fill(partial)
                    partial.rename(folder)
                finally:
                    shutil.rmtree(partial, ignore_errors=True)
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
    """[N] raw values that were written as they came, because all of them might not fit in memory."""
    return np.asarray(np.memmap(path, dtype, "r"))


class Mapped:
    """A dataclass whose arrays are mapped from the cache. A spawned worker maps them again, and copies none."""

    def __reduce__(self: Any) -> tuple:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))
