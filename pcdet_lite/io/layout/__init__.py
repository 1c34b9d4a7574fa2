"""Find the scans in a folder of the user's, and pair each with its label files."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pcdet_lite.io.files.notices import warn_once
from pcdet_lite.io.frame_names import frame_id, natural_order, stem_of
from pcdet_lite.io.layout.pairing import pair_labels, two_files
from pcdet_lite.io.layout.sorting import LABEL_SUFFIXES, find_files
from pcdet_lite.io.points import POINT_SUFFIXES


@dataclass(frozen=True)
class Layout:
    """Files by frame id: a scan's path without its suffix, and without folders such as `points`."""

    scans: dict[str, Path]  # in natural order: 2 comes before 10
    boxes: dict[str, Path]
    point_labels: dict[str, Path]
    unpaired: list[Path]  # what could be labels, but pairs with no scan
    others: list[Path]  # what has no suffix that we read

    @classmethod
    def of(cls, root: Path, exclude: Sequence[str] = ()) -> "Layout":
        files = find_files(root, exclude=exclude)
        scans: dict[str, Path] = {}
        for path in files.scans:
            if scans.setdefault(frame := frame_id(path.relative_to(root)), path) != path:
                raise two_files(root, f"Frame {frame} has two scans", scans[frame], path)
        scans = dict(sorted(scans.items(), key=lambda item: natural_order(item[0])))
        boxes, point_labels = pair_labels(root, scans, files.labels)
        _warn_of_mixed_folders(boxes)
        _warn_of_mixed_folders(point_labels)
        point_labels |= {frame_id(scan.relative_to(root)): path for scan, path in files.scene_labels.items()}
        paired = {*boxes.values(), *point_labels.values()}
        return cls(scans, boxes, point_labels, [path for path in files.labels if path not in paired], files.others)

    def find(self, entry: str) -> str | None:
        """The frame that an id, a stem or a file's name stands for."""
        if entry in self.scans:
            return entry
        for path in (Path(f"{entry}.bin"), Path(entry)):  # a stem may hold dots, as times do
            if path.suffix.lower() in (*POINT_SUFFIXES, *LABEL_SUFFIXES):
                if frame_id(path) in self.scans:
                    return frame_id(path)
                if stem_of(path) in self._by_stem:
                    return self._by_stem[stem_of(path)]
        return None

    @cached_property
    def _by_stem(self) -> dict[str, str]:
        """The frames whose last name no other frame has."""
        stems = {frame: frame.rpartition("/")[2] for frame in self.scans}
        counts = Counter(stems.values())
        return {stem: frame for frame, stem in stems.items() if counts[stem] == 1}


def sort_files(root: Path, without: Path | None = None) -> tuple[list[Path], list[Path]]:
    """The scans below a folder, and the files that may be labels."""
    files = find_files(root, without)
    return files.scans, files.labels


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
