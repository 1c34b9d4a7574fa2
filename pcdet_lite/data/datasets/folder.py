"""The user's own scans and labels, read in place from any usual layout."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from pcdet_lite import io
from pcdet_lite.data.datasets.base import Dataset
from pcdet_lite.data.datasets.folder_boxes import BoxSource
from pcdet_lite.data.datasets.folder_notices import report_unused
from pcdet_lite.data.datasets.folder_point_labels import PointLabelSource
from pcdet_lite.data.stats.auto import MEASURED_FEATURES
from pcdet_lite.io.files.notices import warn_once
from pcdet_lite.io.frame_list import read_frame_list
from pcdet_lite.io.frame_names import SPLIT_NAMES
from pcdet_lite.io.labels.convention import BoxConvention
from pcdet_lite.io.labels.labelcloud import CLASSES_FILE
from pcdet_lite.io.layout import Layout
from pcdet_lite.io.layout.unread import unread_scans
from pcdet_lite.io.points.pointcept import feature_files
from pcdet_lite.structures import Boxes, Scene, UserError
from pcdet_lite.structures.geometry import wrap_angle


class Folder(Dataset):
    """Your own scans and labels, read in place. A frame's id is its scan's path, and a subfolder is a sequence.

    Args:
        root: The folder that holds both the scans and the labels, at any depth.
        columns: A name for every column of scans that have no names, such as `[x, y, z, intensity, _]`.
        label_column: The scans' column that holds point labels. `auto` looks for one if there are no label files.
        box_origin: Where z lies in a box of a text file: `center` or `bottom`.
        yaw_unit: `radians` or `degrees`. `auto` is radians, unless the format says otherwise.
        swap_sides: Text files give the width before the length.
        yaw_clockwise: In text files, the yaw grows from +x towards -y.
        cache_dir: Where the ids of the point classes are kept once they are found. None is the user's cache folder.
        kitti_lines: `lidar` reads KITTI's 15 columns in the scan's own frame, and asks the points for the order of the
            sizes. `lidar_hwl` and `lidar_lwh` state that order. `auto` reads only labelCloud's lines.
        exclude: Files and folders to pass over, as globs that match the end of a path, such as `[bin, "*.ply"]`.
        lengthwise: Classes, as the files name them, whose boxes are turned by 90° where they are wider than long.

    Raises:
        UserError: There is no scan, or it is not clear which label file belongs to which scan.

    Example:
        >>> data = DetectionDataModule(Folder("my_data"), classes=["Car"])
    """

    default_settings: ClassVar[Mapping[str, Any]] = {
        **dict.fromkeys(("recentre", "ground_height", "length_scale"), "auto"),
        "augment": {"flip_x": "auto", "flip_y": "auto"},
    }

    def __init__(
        self,
        root: str | Path,
        columns: Sequence[str] | None = None,
        label_column: str | None = "auto",
        box_origin: str = "center",
        yaw_unit: str = "auto",
        swap_sides: bool = False,
        yaw_clockwise: bool = False,
        cache_dir: str | None = None,
        kitti_lines: str = "auto",
        exclude: Sequence[str] | None = None,
        lengthwise: Sequence[str] | str | None = None,
    ) -> None:
        self.lengthwise = [lengthwise] if isinstance(lengthwise, str) else list(lengthwise or ())
        self.root, self.columns = Path(root).expanduser().absolute(), columns
        self.convention = BoxConvention(box_origin, yaw_unit, swap_sides, yaw_clockwise, kitti_lines)
        if not self.root.is_dir():
            raise UserError(f"There is no folder {self.root}. Set data.root to the folder that holds your scans.")
        self.layout = Layout.of(self.root, [exclude] if isinstance(exclude, str) else exclude or ())
        if not self.layout.scans:
            advice = "Set data.root to the folder that holds your scans and labels, or its points/ and labels/."
            raise UserError(
                f"{self.root} holds no scan ({', '.join(io.POINT_SUFFIXES)}).\n"
                + (unread_scans(self.layout.others) or advice)
            )
        self._boxes = BoxSource(self.root, self.layout, columns, self.convention)
        if label_column == "auto" and (self._boxes.files or self.layout.point_labels):
            label_column = None
        self._point_labels = PointLabelSource(self.layout, columns, label_column, cache_dir)
        self.point_classes, self.point_class_ids = self._point_labels.names, self._point_labels.ids
        report_unused(self.root, self.layout, self._boxes, set(filter(self._is_labelled, self.layout.scans)))

    def frames(self) -> Sequence[str]:
        return list(self._boxes.frames)

    def sequence(self, frame: str) -> str | None:
        return frame.rpartition("/")[0] or None

    def splits(self) -> Mapping[str, Sequence[str]]:
        """From `ImageSets`, or from folders named for a split. Unless they are listed, unlabelled scans are `test`."""
        splits = {split: self._listed(names) or self._below(names) for split, names in SPLIT_NAMES.items()}
        labelled, held = list(filter(self._is_labelled, self.frames())), {*splits["val"], *splits["test"]}
        train = splits["train"] or [frame for frame in self.frames() if frame not in held]
        splits["train"] = list(filter(self._is_labelled, train)) or list(train)
        if unused := set(labelled).difference(*splits.values()):
            warn_once(self.root, "unused", f"{len(unused):,} labelled frame(s) are in no split, such as {min(unused)}.")
        splits["test"] = splits["test"] or sorted(set(self.frames()) - {*labelled, *splits["train"], *splits["val"]})
        return {split: frames for split, frames in splits.items() if frames}

    def read(self, frame: str) -> Scene:
        cloud = io.read_points(self.layout.scans[frame], columns=self.columns)
        features = {name: values for name, values in cloud.features.items() if name != self._point_labels.column}
        return Scene(
            frame, cloud.xyz, _without_gaps(features), self.boxes(frame), self._point_labels.read(frame, cloud)
        )

    def boxes(self, frame: str) -> Boxes | None:
        boxes = self._boxes.read(frame)
        return _lengthwise(boxes, self.lengthwise) if boxes and self.lengthwise else boxes

    def rival_boxes(self, frame: str) -> Mapping[str, Boxes]:
        return self._boxes.rivals(frame)

    def label_file(self, frame: str) -> Path | None:
        return self._boxes.files.get(frame) or self.layout.point_labels.get(frame) or self.layout.scans[frame]

    def scan_file(self, frame: str) -> Path | None:
        return self.layout.scans[frame]

    def files(self, frames: Sequence[str]) -> Sequence[Path]:
        scans = [self.layout.scans[frame] for frame in frames]
        labels = [
            files[frame]
            for files in (self._boxes.files, self.layout.point_labels)
            for frame in frames
            if frame in files
        ]
        settings = {folder / CLASSES_FILE for path in labels for folder in path.parents[:2]}
        features = [path for scan in scans for path in feature_files(scan)]
        return [*scans, *labels, *features, *sorted(settings | self._boxes.frame_maps(frames))]

    def _is_labelled(self, frame: str) -> bool:
        return frame in self._boxes.files or self._point_labels.has_labels(frame)

    def _below(self, names: Sequence[str]) -> list[str]:
        return [frame for frame in self.frames() if set(frame.lower().split("/")[:-1]) & set(names)]

    def _listed(self, names: Sequence[str]) -> list[str]:
        """The frames in `ImageSets/NAME.txt`, which may give ids, stems or file names."""
        lists = (path for path in sorted(self.root.glob("[Ii]mage[Ss]ets/*")) if path.suffix.lower() == ".txt")
        path = next((path for path in lists if path.stem.lower() in names), None)
        if path is None:
            return []
        found = {entry: self.layout.find(entry) for entry in read_frame_list(path)}
        missing = [entry for entry, frame in found.items() if frame is None]
        if found and len(missing) == len(found) and names != SPLIT_NAMES["test"]:
            raise UserError(
                f"{path} lists no scan that is here: it has {missing[0]!r}, and the frames are named like "
                f"{self.frames()[0]!r}.\nCorrect the list, or delete it."
            )
        if missing:
            warn_once(path, path.stem, f"leaving out {len(missing):,} frame(s) with no scan, such as {missing[0]}.")
        return list(dict.fromkeys(frame for frame in found.values() if frame is not None))


def _lengthwise(boxes: Boxes, classes: Sequence[str]) -> Boxes:
    """The same shapes, with the longer side as the length in these classes."""
    geometry = boxes.geometry.copy()
    wide = np.isin(boxes.names, classes) & (geometry[:, 4] > geometry[:, 3])
    geometry[wide, 3:5] = geometry[wide, 4:2:-1]
    geometry[wide, 6] = wrap_angle(geometry[wide, 6] + np.pi / 2)
    return replace(boxes, geometry=geometry)


def _without_gaps(features: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A point with NaN is dropped. It must not be for a normal that was never computed, or a column left empty."""
    kept = {}
    for name, values in features.items():
        finite = np.isfinite(values)
        is_whole = finite.all() or (name in MEASURED_FEATURES and finite.any())
        kept[name] = values if is_whole else np.where(finite, values, 0)
    return kept
