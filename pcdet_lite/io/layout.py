"""Find the scans in a folder of the user's, and pair each with its label files."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pcdet_lite.io.files.notices import warn_once
from pcdet_lite.io.files.text import composed
from pcdet_lite.io.labels import BOX_SUFFIXES
from pcdet_lite.io.labels.labelcloud import CLASSES_FILE
from pcdet_lite.io.labels.point_labels import POINT_LABEL_SUFFIXES
from pcdet_lite.io.points import POINT_SUFFIXES
from pcdet_lite.io.points.npy import map_array
from pcdet_lite.structures import UserError

# A folder with such a name says what its files are, and is no part of their frames' ids.
SCAN_FOLDER = re.compile(r"points?|(point[ _-]?)?clouds?|lidar|velodyne|scans?", re.IGNORECASE)
LABEL_FOLDER = re.compile(r"(.*[ _-])?(labels?|annotations?|boxes|gt)([ _-].*)?|segmentation", re.IGNORECASE)
OTHER_FOLDER = re.compile(
    r"imagesets|calib(ration)?s?|planes|poses|oxts|cameras?|radar|ego_pose|related_images|gt_database|__macosx",
    re.IGNORECASE,
)
NOTES = re.compile(r"readme.*|licen[cs]e.*|notes?|classes|calib.*|poses|time(stamp)?s|train|val|test", re.IGNORECASE)
LABEL_SUFFIXES = (*BOX_SUFFIXES, *POINT_LABEL_SUFFIXES)


@dataclass(frozen=True)
class Layout:
    """Files by frame id: a scan's path without its suffix, and without folders such as `points`."""

    scans: dict[str, Path]  # in natural order: 2 comes before 10
    boxes: dict[str, Path]
    point_labels: dict[str, Path]
    unpaired: list[Path]  # what could be labels, but shares its name with no scan

    @classmethod
    def of(cls, root: Path) -> "Layout":
        scan_files, label_files = sort_files(root)
        scans: dict[str, Path] = {}
        for path in scan_files:
            _put(scans, frame_id(path.relative_to(root)), path, "scans")
        scans = dict(sorted(scans.items(), key=lambda item: _natural(item[0])))
        layout = cls(scans, {}, {}, [])
        stems = Counter((_stem(path), _is_boxes(path)) for path in label_files)
        frames = {path: frame_id(path.relative_to(root)) for path in label_files}
        # Only if no id pairs do unique stems: beside labels/, a folder of predictions must not fill the gaps.
        by_stem = scans.keys().isdisjoint(frames.values())
        for path, frame in frames.items():
            if by_stem and stems[_stem(path), _is_boxes(path)] == 1:
                frame = layout._by_stem.get(_stem(path), frame)
            if frame in scans:
                _put(layout.boxes if _is_boxes(path) else layout.point_labels, frame, path, "label files")
            else:
                layout.unpaired.append(path)
        _warn_of_mixed_folders(layout.boxes)
        _warn_of_mixed_folders(layout.point_labels)
        return layout

    def find(self, entry: str) -> str | None:
        """The frame that an id, a stem or a file's name stands for."""
        for path in (Path(f"{entry}.bin"), Path(entry)):  # a stem may hold dots, as times do
            if path.suffix.lower() in (*POINT_SUFFIXES, *LABEL_SUFFIXES):
                if frame_id(path) in self.scans:
                    return frame_id(path)
                if _stem(path) in self._by_stem:
                    return self._by_stem[_stem(path)]
        return None

    @cached_property
    def _by_stem(self) -> dict[str, str]:
        """The frames whose stem no other scan has."""
        counts = Counter(map(_stem, self.scans.values()))
        return {_stem(path): frame for frame, path in self.scans.items() if counts[_stem(path)] == 1}


def sort_files(root: Path, without: Path | None = None) -> tuple[list[Path], list[Path]]:
    """The scans below a folder, and the files that may be labels. Four suffixes can be either."""
    scans, labels, tables = [], [], defaultdict(list)
    for path in _walk(root, without):
        suffix = path.suffix.lower()
        if suffix in (*POINT_SUFFIXES, *LABEL_SUFFIXES) and path.is_symlink() and not path.exists():
            raise UserError(f"{path} is a link to {path.readlink()}, which is not there. Mend the link, or delete it.")
        if _is_label(path, path.relative_to(root).parts[:-1]):
            labels.append(path)
        elif suffix in BOX_SUFFIXES:
            tables[frame_id(path.relative_to(root))].append(path)
        elif suffix in POINT_SUFFIXES:
            scans.append(path)

    # Text beside scans of another kind is labels or notes. Of two text files with one name, the larger is the scan.
    taken = {frame_id(path.relative_to(root)) for path in scans}
    for frame, paths in tables.items():
        if frame not in taken and len(paths) == 1 and NOTES.fullmatch(paths[0].stem):
            continue
        paths.sort(key=lambda path: path.stat().st_size)
        if not taken or (frame not in taken and SCAN_FOLDER.fullmatch(paths[-1].parent.name)):
            scans.append(paths.pop())
        labels += paths
    return sorted(scans), sorted(labels)


def _warn_of_mixed_folders(labels: dict[str, Path]) -> None:
    """A folder of predictions may be named like one of labels, as `pred_boxes` is."""
    folders: dict[str, Path] = {}
    for frame, path in labels.items():
        if (first := folders.setdefault(frame.rpartition("/")[0], path.parent)) != path.parent:
            warn_once(
                path,
                "mixed folders",
                f"labels are read both from this folder and from {first}. If one holds predictions, move it away.",
            )


def _walk(root: Path, without: Path | None) -> Iterator[Path]:
    """Files, through links too. Hidden ones, folders of other things and our own run folders are passed over."""
    seen = {os.path.realpath(without)} if without else set()
    for folder, folders, files in os.walk(root, onerror=_refuse, followlinks=True):
        real = os.path.realpath(folder)
        if real in seen or ("config.yaml" in files and Path(folder) != root and "checkpoints" in folders):
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if name[0] != "." and not OTHER_FOLDER.fullmatch(name))
        yield from (Path(folder, name) for name in files if name[0] not in ".~" and name != CLASSES_FILE)


def _refuse(error: OSError) -> None:
    if Path(error.filename).name != "lost+found":
        raise UserError(f"Cannot list {error.filename}: {error.strerror}. Allow reading it, or move it away.")


def _is_label(path: Path, folders: Sequence[str]) -> bool:
    roles = [name for name in folders if SCAN_FOLDER.fullmatch(name) or LABEL_FOLDER.fullmatch(name)]
    among_labels = bool(roles and LABEL_FOLDER.fullmatch(roles[-1]))
    match suffix := path.suffix.lower():
        case ".bin":  # labelCloud's; a folder named to_label holds scans
            return among_labels and roles[-1].lower() in ("labels", "segmentation")
        case ".npy":
            array = map_array(path)
            return not array.dtype.names and array.shape[1:] in ((), (1,)) and (array.size > 0 or among_labels)
    return suffix in LABEL_SUFFIXES and (among_labels or suffix not in POINT_SUFFIXES)


def _is_boxes(path: Path) -> bool:
    return path.suffix.lower() in BOX_SUFFIXES


def _stem(path: Path) -> str:
    """nuScenes names its scans `.pcd.bin`."""
    return composed(path.stem).removesuffix(".pcd")


def frame_id(path: Path) -> str:
    """Of a file, by its path below the root."""
    kept = (name for name in path.parts[:-1] if not SCAN_FOLDER.fullmatch(name) and not LABEL_FOLDER.fullmatch(name))
    return composed("/".join([*kept, _stem(path)]))


def _put(files: dict[str, Path], frame: str, path: Path, kind: str) -> None:
    if files.setdefault(frame, path) != path:
        raise UserError(f"Frame {frame} has two {kind}: {files[frame]} and {path}.\nRename one, or move it away.")


def _natural(name: str) -> list[str | int]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))]
