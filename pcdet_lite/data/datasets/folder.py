"""The user's own scans and labels, read in place from any usual layout."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from pcdet_lite import io
from pcdet_lite.data.datasets.base import Dataset
from pcdet_lite.data.datasets.folder_point_labels import PointLabelSource
from pcdet_lite.data.stats.auto import MEASURED_FEATURES
from pcdet_lite.io.files.notices import warn_once
from pcdet_lite.io.frame_list import read_frame_list
from pcdet_lite.io.labels import read_boxes
from pcdet_lite.io.labels.convention import BoxConvention
from pcdet_lite.io.labels.datumaro import is_datumaro, read_datumaro
from pcdet_lite.io.labels.labelcloud import CLASSES_FILE
from pcdet_lite.io.layout import Layout
from pcdet_lite.structures import Boxes, Scene, UserError

log = logging.getLogger(__name__)

SPLIT_NAMES = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation"),
    "test": ("test", "testing"),
}


class Folder(Dataset):
    """`conf/data/folder.yaml` explains each setting. A subfolder is a sequence."""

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
    ) -> None:
        self.root, self.columns = Path(root).expanduser().absolute(), columns
        self.convention = BoxConvention(box_origin, yaw_unit, swap_sides, yaw_clockwise)
        if not self.root.is_dir():
            raise UserError(f"There is no folder {self.root}. Set data.root to the folder that holds your scans.")
        self.layout = Layout.of(self.root)
        if not self.layout.scans:
            raise UserError(
                f"{self.root} holds no scan ({', '.join(io.POINT_SUFFIXES)}).\n"
                "Set data.root to the folder that holds your scans and labels, or its points/ and labels/."
            )
        self._exports: dict[Path, dict[str, Boxes]] = {}
        self._box_files = self._pair_exports() | self.layout.boxes
        self._text_frames = {frame for frame, path in self._box_files.items() if path.suffix.lower() != ".json"}
        keys = [key for key in self.convention.departures() if "yaw_unit" not in key]
        if keys and len(self._text_frames) < len(self._box_files):
            log.warning(f"{' '.join(keys)} applies to text labels only. JSON labels are read as their format defines.")
        if label_column == "auto" and (self._box_files or self.layout.point_labels):
            label_column = None
        self._point_labels = PointLabelSource(self.layout, columns, label_column, cache_dir)
        self.point_classes, self.point_class_ids = self._point_labels.names, self._point_labels.ids
        self._report_unpaired()

    def frames(self) -> Sequence[str]:
        return list(self.layout.scans)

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
        if frame in self.layout.boxes:
            return read_boxes(self.layout.boxes[frame], self.convention)
        return self._export(self._box_files[frame])[frame] if frame in self._box_files else None

    def rival_boxes(self, frame: str) -> Mapping[str, Boxes]:
        """Only text leaves its convention open. Beside text, a JSON file's boxes are the same under every reading."""
        rivals = self.convention.rivals()
        if frame in self._text_frames:
            return {overrides: read_boxes(self._box_files[frame], rival) for overrides, rival in rivals.items()}
        boxes = self.boxes(frame) if self._text_frames else None
        return {} if boxes is None else dict.fromkeys(rivals, boxes)

    def files(self, frames: Sequence[str]) -> Sequence[Path]:
        labels = [
            files[frame] for files in (self._box_files, self.layout.point_labels) for frame in frames if frame in files
        ]
        settings = {folder / CLASSES_FILE for path in labels for folder in path.parents[:2]}
        return [*(self.layout.scans[frame] for frame in frames), *labels, *sorted(settings)]

    def _export(self, path: Path) -> dict[str, Boxes]:
        """The frames of a Datumaro export: `annotations/SUBSET.json` labels the scans in `point_clouds/SUBSET/`."""
        if path not in self._exports:
            subset, items = path.relative_to(self.root).with_suffix(""), read_datumaro(path).items()
            found = ((self.layout.find(f"{subset}/{item}"), boxes) for item, boxes in items)
            self._exports[path] = {frame: boxes for frame, boxes in found if frame is not None}
        return self._exports[path]

    def _pair_exports(self) -> dict[str, Path]:
        """An export lists unlabelled frames too, so a frame that it leaves empty may have a file of its own."""
        own = self.layout.boxes
        exports = (p for p in self.layout.unpaired if p.suffix.lower() == ".json" and p.parent.name == "annotations")
        paired = {frame: path for path in exports if not own or is_datumaro(path) for frame in self._export(path)}
        for frame, path in paired.items():
            if frame in own and len(self._export(path)[frame]):
                raise UserError(f"Frame {frame} has boxes in two files: {path} and {own[frame]}.\nMove one away.")
        return paired

    def _is_labelled(self, frame: str) -> bool:
        return frame in self._box_files or self._point_labels.has_labels(frame)

    def _report_unpaired(self) -> None:
        bare = [path for frame, path in self.layout.scans.items() if not self._is_labelled(frame)]
        unpaired = [path for path in self.layout.unpaired if not self._exports.get(path)]
        if unpaired and len(bare) == len(self.layout.scans):
            log.warning(
                f"No label file pairs with a scan: {unpaired[0]} and {bare[0]} differ in name. "
                "Give a scan and its labels the same name, apart from the suffix."
            )
        elif len(bare) == len(self.layout.scans):
            log.warning(
                f"{self.root} holds no labels. A scan's label file has its name, as in {bare[0].stem}.txt, and lies "
                "beside it or in labels/. data.root must hold both."
            )
        elif unpaired:
            log.warning(f"Passing over {len(unpaired):,} file(s) that pair with no scan, such as {unpaired[0]}.")
        if 0 < len(bare) < len(self.layout.scans):
            log.warning(
                f"{len(bare):,} of {len(self.layout.scans):,} scans have no label file, such as {bare[0]}. They are "
                "neither learned nor scored. To mark a scan that holds no object, give it an empty .txt file."
            )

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


def _without_gaps(features: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A point with NaN is dropped. It must not be for a normal that was never computed, or a column left empty."""
    kept = {}
    for name, values in features.items():
        finite = np.isfinite(values)
        is_whole = finite.all() or (name in MEASURED_FEATURES and finite.any())
        kept[name] = values if is_whole else np.where(finite, values, 0)
    return kept
