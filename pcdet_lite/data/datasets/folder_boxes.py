"""The boxes of a user's folder: in a file for each scan, or in an export that labels many."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from pcdet_lite import io
from pcdet_lite.io.files.notices import warn_once
from pcdet_lite.io.files.text import Line
from pcdet_lite.io.labels import recognise
from pcdet_lite.io.labels.base import Export
from pcdet_lite.io.labels.box_text import split_lines
from pcdet_lite.io.labels.convention import BoxConvention
from pcdet_lite.io.labels.kitti_lines import is_kitti_line, order_by_points, stated_order
from pcdet_lite.io.labels.labelcloud import CLASSES_FILE
from pcdet_lite.io.labels.supervisely_episodes import FRAME_MAP
from pcdet_lite.io.layout import Layout
from pcdet_lite.structures import Boxes, UserError

log = logging.getLogger(__name__)

MAX_EXPORTS = 10  # a folder with more JSON files holds one for each frame, or a dataset's tables
FRAMES_ASKED = 12  # for the order of a KITTI line's sizes


class BoxSource:
    def __init__(self, root: Path, layout: Layout, columns: Sequence[str] | None, convention: BoxConvention) -> None:
        self.root, self.layout, self.columns, self.convention = root, layout, columns, convention
        self.files = dict(layout.boxes)
        self.frames = list(layout.scans)  # an episode's are in its own order
        self.foreign: set[Path] = set()  # JSON that holds no labels of ours
        self._exported: dict[str, Boxes] = {}
        episodes = [frames for path, export in self._exports() if (frames := self._add(path, export))]
        places = {frame: place for place, frame in enumerate(self.frames)}
        for frames in episodes:
            for place, frame in zip(sorted(map(places.__getitem__, frames)), frames, strict=True):
                self.frames[place] = frame

        by_folder = defaultdict(list)
        for frame, path in self.files.items():
            if path.suffix.lower() != ".json":
                by_folder[path.parent].append(frame)
        conventions = ((frames, self._convention_of(frames)) for frames in by_folder.values())
        self._text = {frame: convention for frames, convention in conventions for frame in frames}
        keys = [key for key in convention.departures() if "yaw_unit" not in key]
        if keys and len(self._text) < len(self.files):
            log.warning(f"{' '.join(keys)} applies to text labels only. JSON labels are read as their format defines.")

    def read(self, frame: str) -> Boxes | None:
        if frame in self.layout.boxes:
            return io.read_boxes(self.files[frame], self._text.get(frame, self.convention))
        return self._exported.get(frame)

    def rivals(self, frame: str) -> Mapping[str, Boxes]:
        """Only text leaves its convention open. Beside text, a JSON file's boxes are the same under every reading."""
        if frame in self._text:
            return {keys: io.read_boxes(self.files[frame], rival) for keys, rival in self._text[frame].rivals().items()}
        boxes = self.read(frame) if self._text else None
        return {} if boxes is None else dict.fromkeys(self.convention.rivals(), boxes)

    def frame_maps(self, frames: Sequence[str]) -> set[Path]:
        exports = {self.files[frame] for frame in frames if frame in self._exported}
        return {path.with_name(FRAME_MAP) for path in exports}

    def _exports(self) -> Iterator[tuple[Path, Export]]:
        """The files that pair with no one scan, since they label many. A damaged one is known by its name."""
        paths = [path for path in self.layout.unpaired if path.suffix.lower() == ".json"]
        counts = Counter(path.parent for path in paths)
        for path in paths:
            is_usual = path.name == "annotation.json" or (path.parent.name == "annotations" and not self.layout.boxes)
            if not is_usual and path.parent.name != "annotations" and counts[path.parent] > MAX_EXPORTS:
                continue
            try:
                row, content = recognise(path)
            except UserError:
                if is_usual:
                    raise
                row = None
            if row is None:
                self.foreign.add(path)
            elif row.labels_many:
                export = row.read(path, content, self.convention)
                assert isinstance(export, Export)
                yield path, export

    def _add(self, path: Path, export: Export) -> list[str]:
        """Pair an export's frames with scans. Returns those frames, if it gives their order in time."""
        folder, own = path.parent.relative_to(self.root), self.layout.boxes
        frames, missing = {}, []
        for scan, boxes in export.frames.items():
            if (frame := self.layout.find(f"{folder}/{scan}")) is None:
                missing.append(scan)
            else:
                frames[frame] = boxes
        for frame, boxes in frames.items():
            # An export lists unlabelled frames too, so a frame that it leaves empty may have labels elsewhere.
            if len(boxes) and (frame in own or len(self._exported.get(frame, ()))):
                raise UserError(
                    f"Frame {frame} has boxes in two files: {path} and {self.files[frame]}.\nMove one away."
                )
            if len(boxes) or frame not in self.files:
                self.files[frame], self._exported[frame] = path, boxes
        if missing and frames:
            warn_once(path, path.name, f"leaving out {len(missing):,} frame(s) with no scan, such as {missing[0]}.")
        if frames and not any(map(len, frames.values())):
            log.warning(
                f"{path} holds no box, so its scans are learned as background. If it was not labelled yet, "
                "move it away."
            )
        return list(frames) if export.in_time_order else []

    def _convention_of(self, frames: list[str]) -> BoxConvention:
        """For one folder of text files. KITTI lines have their sizes in two orders, and the points tell which."""
        line = next(filter(None, (_first_line(self.files[frame]) for frame in frames)), None)
        if line is None or not is_kitti_line(line) or self.convention.kitti_lines not in ("auto", "lidar"):
            return self.convention
        stated, height_first = stated_order(line, self.convention), replace(self.convention, kitti_lines="lidar_hwl")
        spread = frames[:: len(frames) // (4 * FRAMES_ASKED) + 1]
        labelled = ((frame, io.read_boxes(self.files[frame], height_first).geometry) for frame in spread)
        asked = islice(((frame, boxes) for frame, boxes in labelled if len(boxes)), FRAMES_ASKED)
        order = order_by_points((io.read_points(self.layout.scans[f], columns=self.columns).xyz, b) for f, b in asked)
        if (order or stated) == "lidar_lwh" or order not in (None, stated):
            log.info(
                f"Reading the sizes in {line.path.parent} as `{' '.join((order or stated)[-3:])}`: "
                + ("the boxes hold more points so. " if order else f"{CLASSES_FILE} names a labelCloud before 1.1. ")
                + "Set data.kitti_lines to lidar_hwl or lidar_lwh to choose."
            )
        return replace(self.convention, kitti_lines=order or stated)


def _first_line(path: Path) -> Line | None:
    with suppress(UserError):  # it is reported when the file is read
        return next(iter(split_lines(path, 30)[1]), None)
    return None
