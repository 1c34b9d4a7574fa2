"""ROS bags and MCAP files. This module only finds them; the others need the `recordings` extra."""

import re
from pathlib import Path

from pcdet_lite.io.frame_names import natural_order
from pcdet_lite.io.layout.walk import walk
from pcdet_lite.structures.errors import require_extra

SUFFIXES = (".bag", ".bag.active", ".mcap", ".db3")
METADATA = "metadata.yaml"


def require_recordings() -> None:
    require_extra("recordings", "Reading or writing a recording", "rosbags", "mcap")


def find_recordings(source: Path, without: Path | None = None) -> list[Path]:
    """`source` if it is a recording, and otherwise the recordings below it, but for the folder `without`."""
    if source.name == METADATA:
        source = source.parent
    if not source.is_dir():
        return [source] if source.is_file() and source.name.lower().endswith(SUFFIXES) else []
    found = []
    for folder, names in walk(source, without):
        files = [folder / name for name in names if name.lower().endswith(SUFFIXES)]
        found += [folder] if is_ros2_folder(folder) else files
    return sorted(found, key=lambda path: natural_order(str(path)))


def is_ros2_folder(folder: Path) -> bool:
    """A recorder that was killed leaves no metadata.yaml, but its files are named for the folder."""
    own_name = re.compile(re.escape(folder.resolve().name) + r"_\d+\.(db3|mcap)")
    return any((folder / METADATA).is_file() or own_name.fullmatch(path.name) for path in storage_files(folder))


def storage_files(folder: Path) -> list[Path]:
    """The files of a ROS 2 folder that hold messages, in the order of recording."""
    paths = [path for pattern in ("db3", "mcap", "zstd") for path in folder.glob(f"[!.]*.{pattern}")]
    return sorted(paths, key=lambda path: natural_order(path.name))
