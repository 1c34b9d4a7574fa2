"""How a file's path becomes the id of its frame."""

import itertools
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path, PurePath
from statistics import median

from pcdet_lite.io.files.text import composed
from pcdet_lite.io.points.pointcept import COORDINATES

# A folder with such a name says what its files are, and is no part of their frames' ids.
SCAN_FOLDER = re.compile(r"points?|(point[ _-]?)?clouds?|lidar|velodyne|scans?", re.IGNORECASE)
LABEL_FOLDER = re.compile(r"(.*[ _-])?(labels?|annotations?|boxes|gt)([ _-].*)?|segmentation", re.IGNORECASE)
SPLIT_NAMES = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation"),
    "test": ("test", "testing"),
}
# Seconds since 1970 that end a name: with decimals, or as milli-, micro- or nanoseconds. A repeat adds _1.
_STAMP = re.compile(r"(?<![\d.])(1\d{9})(?:[._-](\d{6}|\d{9})|\.(\d{1,9})|(\d{3}|\d{6}|\d{9}))?(?:_\d{1,5})?$")
_NANOSECONDS = re.compile(r"(\d{1,19})(?:_\d{1,5})?")
_SHORTEST_STEP = 10**7  # nanoseconds between two scans


def stem_of(path: PurePath) -> str:
    """A file's name without its suffix. nuScenes names its scans `.pcd.bin`."""
    return composed(path.stem).removesuffix(".pcd")


def frame_id(path: PurePath) -> str:
    """The id of a scan, from its path below the root. A Pointcept scene has its folder's name."""
    *folders, name = path.parts
    if name == COORDINATES and folders:
        return id_prefix(tuple(folders[:-1])) + composed(folders[-1])
    return id_prefix(tuple(folders)) + stem_of(path)


@lru_cache(maxsize=1024)
def id_prefix(folders: tuple[str, ...]) -> str:
    """What these folders add to the ids of their files, such as `day 1/` for `day 1/points`."""
    kept = (name for name in folders if not SCAN_FOLDER.fullmatch(name) and not LABEL_FOLDER.fullmatch(name))
    return composed("".join(f"{name}/" for name in kept))


def natural_order(name: str) -> list[str | int]:
    """A sort key under which 2 comes before 10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))]


def stamp_in(stem: str) -> int | None:
    """The time that a scan's name ends in, in nanoseconds, if it does."""
    found = _STAMP.search(stem)
    return int(found[1] + "".join(filter(None, found.groups()[1:])).ljust(9, "0")) if found else None


def stamps_in(stems: Sequence[str]) -> list[int] | None:
    """The times of a sequence's scans in nanoseconds, if all their names hold one.

    A recording's clock may count from the sensor's start. Its stamps are known by the steps between them.
    """
    numbers = [int(found[1]) for found in map(_NANOSECONDS.fullmatch, stems) if found]
    steps = [later - earlier for earlier, later in itertools.pairwise(sorted(set(numbers)))]
    if len(numbers) == len(stems) and steps and median(steps) >= _SHORTEST_STEP:
        return numbers
    stamps = [stamp for stamp in map(stamp_in, stems) if stamp]
    return stamps if len(stamps) == len(stems) else None


def in_time_order(scans: Sequence[Path]) -> list[Path]:
    """A folder's scans by the times in their names, under which 38.55 comes before 38.6, or else in natural order."""
    scans = sorted(scans, key=lambda path: natural_order(path.stem))
    stamps = stamps_in(list(map(stem_of, scans))) or range(len(scans))
    return [scans[index] for index in sorted(range(len(scans)), key=stamps.__getitem__)]
