"""Pair label files with scans: by frame id, or else by name with the nearest folder of scans."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from pcdet_lite.io.frame_names import LABEL_FOLDER, SPLIT_NAMES, frame_id, stem_of
from pcdet_lite.io.labels import BOX_SUFFIXES
from pcdet_lite.io.layout.contents import Content, content_of
from pcdet_lite.io.layout.sorting import groups_of, scan_stem
from pcdet_lite.structures import UserError

# Results look like labels, so beside labels that pair by id, only folders with such names add to them.
_LIKELY_LABELS = re.compile(rf"{LABEL_FOLDER.pattern}|ann(os?|s)?|result|seg.*|.*semantic.*|.*masks?", re.IGNORECASE)
_SPLITS = {name: split for split, names in SPLIT_NAMES.items() for name in names}


@dataclass(eq=False)
class _Group:
    """Label files that share a folder and a suffix."""

    folder: Path  # below the root
    paths: list[Path]

    @cached_property
    def content(self) -> Content:
        return content_of(self.paths)

    @cached_property
    def holds_boxes(self) -> bool:
        return self.paths[0].suffix.lower() in BOX_SUFFIXES and self.content is not Content.IDS

    @cached_property
    def is_evident(self) -> bool:
        return self.content not in (Content.OTHER, Content.RESULTS)

    @cached_property
    def is_likely(self) -> bool:
        return any(map(_LIKELY_LABELS.fullmatch, self.folder.parts)) and self.content is not Content.RESULTS


class _Pair(NamedTuple):
    frame: str
    path: Path
    group: _Group
    rank: tuple[int, ...]  # of two files for a frame, the higher wins


def pair_labels(root: Path, scans: dict[str, Path], labels: list[Path]) -> tuple[dict[str, Path], dict[str, Path]]:
    """The files of boxes, and the files of point labels, each by frame."""
    groups = [_Group(paths[0].parent.relative_to(root), paths) for paths in groups_of(labels)]
    pairs = [
        _Pair(frame, path, group, (1, group.is_evident))
        for group in groups
        for path in group.paths
        if (frame := frame_id(group.folder / path.name)) in scans
    ]
    paired = {pair.path for pair in pairs}
    labelled = {scans[pair.frame].parent for pair in pairs}
    bare = {folder.parent for folder in {path.parent for path in scans.values()} - labelled}
    bare -= {above for folder in labelled for above in (folder, *folder.parents)}  # such as val, with no labels yet
    rest = [
        group
        for group in groups
        if not paired.issuperset(group.paths)
        and (group.is_likely or not paired or ((root / group.folder).parent in bare and group.content is Content.BOXES))
    ]
    if rest:
        folders = _ScanFolders(root, scans)
        by_name = [pair for group in rest for pair in folders.pair(group) if pair.path not in paired]
        pairs += _from_best_folders(scans, pairs, by_name)
    boxes, ids = (_by_frame(root, [pair for pair in pairs if pair.group.holds_boxes is kind]) for kind in (True, False))
    return boxes, ids


def _from_best_folders(scans: dict[str, Path], by_id: list[_Pair], by_name: list[_Pair]) -> list[_Pair]:
    """A folder of scans takes each kind of label from its best source only, so results cannot fill its gaps."""
    best: dict[tuple[Path, bool], tuple[int, ...]] = {}
    for pair in (*by_id, *by_name):
        key = scans[pair.frame].parent, pair.group.holds_boxes
        best[key] = max(best.get(key, ()), pair.rank)
    return [pair for pair in by_name if pair.rank == best[scans[pair.frame].parent, pair.group.holds_boxes]]


def _by_frame(root: Path, pairs: list[_Pair]) -> dict[str, Path]:
    best: dict[str, _Pair] = {}
    for pair in sorted(pairs, key=lambda pair: pair.rank, reverse=True):
        first = best.setdefault(pair.frame, pair)
        if first is not pair and first.rank == pair.rank and (pair.rank[0] or pair.group.is_evident):
            raise two_files(root, f"Frame {pair.frame} has two label files", first.path, pair.path)
    return {frame: pair.path for frame, pair in best.items()}


def two_files(root: Path, problem: str, first: Path, second: Path) -> UserError:
    """The error for two files of which only one can be meant. It offers to pass over all that are like the second."""
    below = second.relative_to(root)
    glob = below.name if first.suffix == second.suffix else f"*{below.suffix}"
    glob = (below.parent / glob if first.parent == second.parent or not below.parent.parts else below.parent).as_posix()
    return UserError(
        f"{problem}: {first} and {second}.\nMove one away, or pass over it, as with 'data.exclude=[\"{glob}\"]'."
    )


class _ScanFolders:
    def __init__(self, root: Path, scans: dict[str, Path]) -> None:
        self.root, self.scans = root, scans
        self.frames: dict[Path, dict[str, str]] = defaultdict(dict)  # by folder, then by stem
        for frame, path in scans.items():
            self.frames[path.parent][stem_of(path)] = frame
        self.stems = {stem for frames in self.frames.values() for stem in frames}
        self.below: dict[Path, list[Path]] = defaultdict(list)
        for folder in self.frames:
            for above in (folder, *folder.parents):
                self.below[above].append(folder)

    def pair(self, group: _Group) -> Iterator[_Pair]:
        stems = {stem: path for path in group.paths if (stem := scan_stem(path, self.stems))}
        own = self.frames.get(self.root / group.folder, {})
        is_lone = group.folder.parts and len(own) == len(group.paths) == 1  # in a folder for each frame, any name does
        if is_lone and not stems and group.content in (Content.BOXES, Content.IDS):
            stems = dict.fromkeys(own, group.paths[0])
        nearness, folders = self._nearest(self.root / group.folder, set(stems))
        taken: dict[str, str] = {}
        for folder in folders:
            for stem in stems.keys() & self.frames[folder].keys():
                frame = self.frames[folder][stem]
                if taken.setdefault(stem, frame) != frame and group.is_evident:
                    first, second = self.scans[taken[stem]], self.scans[frame]
                    raise two_files(self.root, f"{stems[stem]} may label either of two scans", first, second)
        rank = (0, group.is_evident, group.is_likely, *nearness)
        return (_Pair(frame, stems[stem], group, rank) for stem, frame in taken.items())

    def _nearest(self, labels: Path, stems: set[str]) -> tuple[tuple[int, ...], list[Path]]:
        """The folders of scans with these names that share the most of this folder's path, and then of its words."""
        for above in (labels, *labels.parents) if stems else ():
            folders = [
                folder for folder in self.below.get(above, ()) if not self.frames[folder].keys().isdisjoint(stems)
            ]
            if folders:
                own = _words(labels.parts[len(above.parts) :])
                shared = [len(own & _words(folder.parts[len(above.parts) :])) for folder in folders]
                most = max(shared)
                return (len(above.parts), most), [f for f, count in zip(folders, shared, strict=True) if count == most]
        return (), []


@lru_cache(maxsize=4096)
def _words(folders: tuple[str, ...]) -> frozenset[str]:
    """The words and numbers in these names, and the whole names."""
    words = re.findall(r"[^\W\d_]+|\d+", " ".join(folders).lower())
    return frozenset((*folders, *(_SPLITS.get(word, word) for word in words)))
