"""Sort the files below a folder into scans, what may be labels, and the rest."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pcdet_lite.io.files.notices import warn_once
from pcdet_lite.io.frame_names import LABEL_FOLDER, SCAN_FOLDER, frame_id, stem_of
from pcdet_lite.io.labels import BOX_SUFFIXES
from pcdet_lite.io.labels.point_labels import POINT_LABEL_SUFFIXES
from pcdet_lite.io.layout.contents import Content, content_of
from pcdet_lite.io.layout.walk import walk
from pcdet_lite.io.points import POINT_SUFFIXES
from pcdet_lite.io.points.npy import map_array
from pcdet_lite.io.points.pointcept import COORDINATES
from pcdet_lite.structures import UserError

log = logging.getLogger(__name__)

NOTES = re.compile(r"readme.*|licen[cs]e.*|notes?|classes|calib.*|poses|time(stamp)?s|train|val|test", re.IGNORECASE)
LABEL_SUFFIXES = (*BOX_SUFFIXES, *POINT_LABEL_SUFFIXES)
_POINT_ENDING = "|".join(suffix[1:] for suffix in POINT_SUFFIXES)
# What a label file may add to its scan's stem: the scan's suffix, or a word. Xtreme1 adds a number.
_ENDING = re.compile(rf"(\.({_POINT_ENDING}))+$|[._ -](sem(antic)?_?)?(labels?|gt|boxes|seg|lidarseg|mask)$", re.I)
_CUT_OUT = re.compile(r"(.+?)_[^\W\d_].*_\d+")  # FRAME_CLASS_NUMBER


@dataclass
class Files:
    scans: list[Path] = field(default_factory=list)
    labels: list[Path] = field(default_factory=list)
    others: list[Path] = field(default_factory=list)
    scene_labels: dict[Path, Path] = field(default_factory=dict)  # of Pointcept's scenes, by their scan


def find_files(root: Path, without: Path | None = None, exclude: Sequence[str] = ()) -> Files:
    """Four suffixes can be scans or labels. Their folder's name decides, then their content, then their size."""
    files, unsure = Files(), list[Path]()
    for folder, names in walk(root, without, exclude):
        if COORDINATES in names:
            names = _take_scene(folder, names, files)
        roles = [n for n in folder.relative_to(root).parts if SCAN_FOLDER.fullmatch(n) or LABEL_FOLDER.fullmatch(n)]
        label_folder = roles[-1].lower() if roles and LABEL_FOLDER.fullmatch(roles[-1]) else None
        for path in map(folder.joinpath, names):
            if path.suffix.lower() not in (*POINT_SUFFIXES, *LABEL_SUFFIXES):
                files.others.append(path)
            elif path.is_symlink() and not path.exists():
                raise UserError(
                    f"{path} is a link to {path.readlink()}, which is not there. Mend the link, or delete it."
                )
            else:
                (files.labels if _is_label(path, label_folder) else unsure).append(path)

    labels = _labels_by_content(unsure, files.others)
    files.labels += labels
    files.others = [path for path in files.others if path not in labels]
    files.scans += [path for path in unsure if path not in labels and path.suffix.lower() not in BOX_SUFFIXES]
    _sort_text(root, [path for path in unsure if path not in labels and path.suffix.lower() in BOX_SUFFIXES], files)
    files.scans = sorted(_without_by_products(root, files))
    files.labels.sort()
    return files


def scan_stem(label: Path, stems: Collection[str]) -> str | None:
    """The one of the scans' stems that this file is named for: `a` for `a.txt`, `a.ply.json` or `a_label.npy`."""
    stem = stem_of(label)
    if stem not in stems:
        stem = re.sub(r"-\d+$", "", stem) if label.parent.name == "result" else _ENDING.sub("", stem)
    return stem if stem in stems else None


def groups_of(paths: Iterable[Path]) -> list[list[Path]]:
    """The files that share a folder, a suffix, and any word at the end of their names."""
    groups = defaultdict(list)
    for path in paths:
        ending = _ENDING.search(path.stem)
        groups[path.parts[:-1], path.suffix.lower(), ending and ending[0]].append(path)
    return list(groups.values())


def _take_scene(folder: Path, names: list[str], files: Files) -> list[str]:
    """Take a Pointcept scene's scan and labels. Its other arrays are neither. Returns the names that are left."""
    scan = folder / COORDINATES
    files.scans.append(scan)
    if segments := [name for name in names if re.fullmatch(r"segment\d*\.npy", name)]:
        files.scene_labels[scan] = folder / segments[0]
    if len(segments) > 1:
        advice = f"reading {segments[0]} in its scenes. For the other labels, set data.exclude=[{segments[0]}]."
        warn_once(folder.parent, "segments", advice)
    return [name for name in names if not name.endswith(".npy")]


def _is_label(path: Path, label_folder: str | None) -> bool:
    match suffix := path.suffix.lower():
        case ".bin":  # labelCloud's; a folder named to_label holds scans
            return label_folder in ("labels", "segmentation")
        case ".npy":
            array = map_array(path)
            return not array.dtype.names and array.shape[1:] in ((), (1,)) and (array.size > 0 or bool(label_folder))
    return suffix in LABEL_SUFFIXES and (bool(label_folder) or suffix not in POINT_SUFFIXES)


def _labels_by_content(unsure: list[Path], others: list[Path]) -> set[Path]:
    """Files that hold labels whatever their folder's name. Only those named like a scan are looked into."""
    counts = Counter(map(stem_of, unsure))
    labels: list[list[Path]] = []
    for group in groups_of(unsure):
        if group[0].suffix.lower() in LABEL_SUFFIXES and group[0].suffix.lower() != ".npy":
            twins = [path for path in group if counts[stem_of(path)] > 1 or _ENDING.search(stem_of(path))]
            # An empty twin says nothing, so the rest of its group is asked.
            if twins and content_of(group if content_of(twins) is Content.EMPTY else twins) is not Content.OTHER:
                labels.append(group)
    labelled = {path for group in labels for path in group}
    stems = {stem_of(path) for path in unsure if path not in labelled}
    labels = [group for group in labels if any(scan_stem(path, stems) for path in group)]
    for group in groups_of(path for path in others if scan_stem(path, stems)):
        if content_of(group) is Content.IDS:
            labels.append(group)
    return {path for group in labels for path in group if not NOTES.fullmatch(path.stem) or path.stem in stems}


def _sort_text(root: Path, paths: list[Path], files: Files) -> None:
    """Text beside scans of another kind is labels or notes. Of two text files with one name, the larger is the scan."""
    tables = defaultdict(list)
    for path in paths:
        tables[frame_id(path.relative_to(root))].append(path)
    taken = {frame_id(path.relative_to(root)) for path in files.scans} if tables else set()
    for frame, same in tables.items():
        if frame not in taken and len(same) == 1 and NOTES.fullmatch(same[0].stem):
            continue
        same.sort(key=lambda path: path.stat().st_size)
        if not taken or (frame not in taken and SCAN_FOLDER.fullmatch(same[-1].parent.name)):
            files.scans.append(same.pop())
        files.labels += same


def _without_by_products(root: Path, files: Files) -> list[Path]:
    """The scans, without objects that a toolbox cut out of them, and without the labelled copies from `predict`."""
    counts, labelled = Counter(map(stem_of, files.scans)), set(map(stem_of, files.labels))
    scans = []
    for group in groups_of(files.scans):
        folder, stems = group[0].parent, list(map(stem_of, group))
        sources = map(_CUT_OUT.fullmatch, stems)
        if folder != root and labelled.isdisjoint(stems) and all(cut and cut[1] in counts for cut in sources):
            log.info(f"Passing over {folder}, whose files are named like objects cut out of the scans.")
        elif LABEL_FOLDER.fullmatch(folder.name) and _are_copies(root, group, files.scans):
            log.info(f"Passing over the copies of scans in {folder}.")
        else:
            scans += group
    return scans


def _are_copies(root: Path, group: list[Path], scans: list[Path]) -> bool:
    if not all(path.suffix.lower() in (".las", ".laz") and path.with_suffix(".label").is_file() for path in group):
        return False
    originals = {frame_id(path.relative_to(root)) for path in scans if path.parent != group[0].parent}
    return all(frame_id(path.relative_to(root)) in originals for path in group)
