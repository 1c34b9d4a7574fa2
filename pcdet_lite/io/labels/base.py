"""What a format of box labels provides: a row of the table, and a writer."""

import colorsys
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from pcdet_lite.io.frame_names import frame_id
from pcdet_lite.io.labels.convention import BoxConvention
from pcdet_lite.io.points.pcd import write_pcd
from pcdet_lite.structures import NO_TRACK, Boxes, Detections, Scene


class Export(NamedTuple):
    """The content of a file that labels many frames."""

    frames: dict[str, Boxes]  # by the scan's path from the file's folder, with or without its suffix
    in_time_order: bool = False


class BoxWriter(ABC):
    """Writes the detections of many scans below `output`. A scan's `name` is its path below the input folder."""

    def __init__(self, output: Path) -> None:
        self.output = output

    @abstractmethod
    def files(self, name: Path) -> list[Path]:
        """The files that `write` makes for this scan."""

    def shared_files(self, names: Iterable[Path]) -> list[Path]:
        """The files that `finish` makes. They cover only the scans that this writer was given."""
        return []

    @abstractmethod
    def write(self, name: Path, scene: Scene, detections: Detections) -> None:
        """Take one scan's result. The scans of a sequence come in time order."""

    def finish(self) -> None:  # noqa: B027
        """Write what the scans share."""


class FileWriter(BoxWriter):
    """A label file for each scan, with the scan's name and subfolder."""

    def __init__(self, suffix: str, write_file: Callable[[Path, Detections], None], output: Path) -> None:
        super().__init__(output)
        self.suffix, self.write_file = suffix, write_file

    def files(self, name: Path) -> list[Path]:
        return [self.output / name.with_suffix(self.suffix)]

    def write(self, name: Path, scene: Scene, detections: Detections) -> None:
        self.write_file(self.files(name)[0], detections)


class ProjectWriter(BoxWriter):
    """A folder that a labelling program imports whole: each scan as a PCD, and the labels."""

    unnamed_sequence: str  # the name for scans that lie in no subfolder

    def __init__(self, output: Path) -> None:
        super().__init__(output)
        self.classes: tuple[str, ...] = ()
        self.sequences: dict[str, dict[str, Detections]] = defaultdict(dict)

    @abstractmethod
    def scan_file(self, sequence: str, stem: str) -> Path: ...

    def sequence_files(self, sequence: str) -> list[Path]:
        """The files that `finish` makes for a sequence, or for all of them."""
        return []

    def place(self, name: Path) -> tuple[str, str]:
        """A scan's sequence and stem. Nested subfolders are joined into one name."""
        folders, _, stem = frame_id(name).rpartition("/")
        return folders.replace("/", "_") or self.unnamed_sequence, stem

    def files(self, name: Path) -> list[Path]:
        return [self.scan_file(*self.place(name))]

    def shared_files(self, names: Iterable[Path]) -> list[Path]:
        sequences = {self.place(name)[0] for name in names}
        return sorted({path for sequence in sequences for path in self.sequence_files(sequence)})

    def write(self, name: Path, scene: Scene, detections: Detections) -> None:
        sequence, stem = self.place(name)
        write_pcd(self.scan_file(sequence, stem), scene)
        self.classes, self.sequences[sequence][stem] = detections.classes, detections


class LabelFormat(NamedTuple):
    name: str  # as in `predict format=NAME`
    suffixes: tuple[str, ...]
    recognises: Callable[[Any], bool]  # is given the parsed JSON, or None for text
    read: Callable[[Path, Any, BoxConvention], Boxes | Export]  # is given the path, and the same content
    write: Callable[[Path], BoxWriter]  # is given the output folder
    labels_many: bool = False  # one file labels many scans, so `read` returns an Export
    folders: tuple[str, str] = ("", "")  # where its program looks for the scans, and for the labels


def tracks_of(detections: Detections) -> list[int | None]:
    """Each box's track id, or None where it has none."""
    ids = [NO_TRACK] * len(detections) if detections.track_ids is None else detections.track_ids.tolist()
    return [None if track == NO_TRACK else track for track in ids]


def class_color(index: int) -> str:
    hue = index * 0.618 % 1  # steps of the golden ratio keep neighbours apart
    return "#" + "".join(f"{round(255 * part):02x}" for part in colorsys.hsv_to_rgb(hue, 0.7, 1))
