"""List the files below a folder of the user's, without other programs' by-products."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from pcdet_lite.io.frame_names import SCAN_FOLDER
from pcdet_lite.io.labels.labelcloud import CLASSES_FILE
from pcdet_lite.structures import UserError

# Other sensors, and what OpenPCDet and mmdetection3d derive from a dataset. Instance ids look just like class ids.
OTHER_FOLDER = re.compile(
    r"imagesets|calib(ration)?s?|poses|oxts|cameras?|camera_config|ego_pose|related_images|__macosx|"
    r".*gt_database.*|seg_info|super_?points|(pts_)?instance(s|_masks?|_labels?)?",
    re.IGNORECASE,
)


def walk(root: Path, without: Path | None = None, exclude: Sequence[str] = ()) -> Iterator[tuple[Path, list[str]]]:
    """Each folder and the names of its files, through links too. `exclude` has globs of files and folders."""
    seen = {os.path.realpath(without)} if without else set()
    unused = set(exclude)
    for top, folders, files in os.walk(root, onerror=_refuse, followlinks=True):
        folder, real = Path(top), os.path.realpath(top)
        is_run_folder = "config.yaml" in files and folder != root and "checkpoints" in folders
        if real in seen or is_run_folder:
            folders.clear()
            continue
        seen.add(real)
        for glob in exclude:
            if named := {name for name in (*folders, *files) if (folder.relative_to(root) / name).match(glob)}:
                unused.discard(glob)
                folders[:], files[:] = set(folders) - named, set(files) - named
        # Beside `velodyne` lie mmdetection3d's cut copies, KITTI's road planes and other sensors. Elsewhere, such
        # names may be a user's own.
        scan_folders = list(filter(SCAN_FOLDER.fullmatch, folders))
        others = {f"{name}_reduced" for name in scan_folders} | ({"planes", "radar"} if scan_folders else set())
        folders[:] = sorted(
            name for name in set(folders) - others if name[0] != "." and not OTHER_FOLDER.fullmatch(name)
        )
        yield folder, sorted(name for name in files if name[0] not in ".~" and name != CLASSES_FILE)
    if unused:
        raise UserError(f"data.exclude names {min(unused)!r}, which matches nothing in {root}. Correct or remove it.")


def _refuse(error: OSError) -> None:
    if Path(error.filename).name != "lost+found":
        raise UserError(f"Cannot list {error.filename}: {error.strerror}. Allow reading it, or move it away.")
