"""The KITTI object benchmark (Geiger, Lenz and Urtasun, 2012), read in place."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pcdet_lite.data.datasets.base import Dataset
from pcdet_lite.data.datasets.kitti_splits import standard_split
from pcdet_lite.io.benchmarks.kitti_camera import (
    USUAL_IMAGE_SIZE,
    KittiFrame,
    read_calibration,
    read_image_size,
    read_plane,
)
from pcdet_lite.io.benchmarks.kitti_objects import KittiObjects, read_objects
from pcdet_lite.io.files.binary import read_rows
from pcdet_lite.io.files.notices import warn_once
from pcdet_lite.io.frame_list import read_frame_list
from pcdet_lite.structures import Boxes, Scene, UserError

SUFFIXES = {"velodyne": ".bin", "label_2": ".txt", "calib": ".txt", "image_2": ".png", "planes": ".txt"}
TESTING = "testing/"


class Kitti(Dataset):
    """The KITTI object benchmark. Scans are cut to the camera's view, where the labels are, and boxes are in metres.

    Frame ids are `000001` and `testing/000001`.

    Args:
        root: The folder that holds `training/`, and maybe `testing/` and `ImageSets/`.
    """

    def __init__(self, root: str | Path) -> None:
        root = Path(root).absolute()
        if not root.is_dir():
            raise UserError(f"There is no folder {root}. Set data.root to the folder that holds KITTI's training/.")
        self.root = root.parent if root.name in ("training", "testing") and _stems(root) else root
        self._training = _stems(self.root / "training")
        self._testing = [TESTING + stem for stem in _stems(self.root / "testing")]
        if not self._training and not self._testing:
            below = sorted(path.parent for path in root.glob("*/training") if _stems(path))
            raise UserError(
                f"{root} holds neither training/velodyne/*.bin nor training/label_2/*.txt. Set data.root to "
                + (f"{below[0]}." if below else "the folder that holds KITTI's training/, or use data=folder.")
            )

    def frames(self) -> Sequence[str]:
        return self._training + self._testing

    @property
    def assumes_standard_split(self) -> bool:
        is_listed = self._listed("train", self._training) or self._listed("val", self._training)
        return not is_listed and set(self._training) == set().union(*standard_split())

    def splits(self) -> Mapping[str, Sequence[str]]:
        """The lists in `ImageSets`. KITTI's download has none, so a complete copy gets the standard split."""
        train, val = self._listed("train", self._training), self._listed("val", self._training)
        if self.assumes_standard_split:
            train, val = standard_split()
        splits = {
            "train": train or sorted(set(self._training) - set(val)),
            "val": val,
            "test": self._listed("test", self._testing, TESTING) or self._testing,
        }
        return {name: frames for name, frames in splits.items() if frames}

    def read(self, frame: str) -> Scene:
        points = read_rows(self._path(frame, "velodyne"), 4)
        calibration = read_calibration(self._path(frame, "calib"))
        points = points.compress(calibration.in_view(points[:, :3], self._image_size(frame)), axis=0)
        labels = self._labels(frame)
        boxes = None if labels is None else calibration.lidar_boxes(labels)
        return Scene(frame, points[:, :3].copy(), {"intensity": points[:, 3].copy()}, boxes)

    def boxes(self, frame: str) -> Boxes | None:
        labels = self._labels(frame)
        return None if labels is None else read_calibration(self._path(frame, "calib")).lidar_boxes(labels)

    def files(self, frames: Sequence[str]) -> Sequence[Path]:
        return [path for frame in frames for kind in SUFFIXES if (path := self._path(frame, kind)).is_file()]

    def label_file(self, frame: str) -> Path | None:
        return self._path(frame, "label_2")

    def ground_plane(self, frame: str) -> Sequence[float] | None:
        path = self._path(frame, "planes")
        return read_calibration(self._path(frame, "calib")).lidar_plane(read_plane(path)) if path.is_file() else None

    def reference(self, frame: str) -> KittiFrame:
        path = self._path(frame, "calib")
        calibration = read_calibration(path) if path.is_file() else None
        return KittiFrame(path.stem, self._labels(frame), calibration, self._image_size(frame))

    def _listed(self, split: str, present: Sequence[str], prefix: str = "") -> list[str]:
        """The frames of a split's list. A partial copy of KITTI often comes with the whole lists."""
        path = self.root / "ImageSets" / f"{split}.txt"
        if not present or not path.is_file():
            return []
        listed = [prefix + stem for stem in read_frame_list(path)]
        missing = set(listed) - set(present)
        if len(missing) == len(listed):
            return listed  # to use this split is an error, and reading it will name the missing file
        if missing:
            share = f"{len(missing)} of its {len(listed)} frames"
            warn_once(path, split, f"leaving out {share}, which have no scan and no labels, such as {min(missing)}.")
        return [frame for frame in listed if frame not in missing]

    def _labels(self, frame: str) -> KittiObjects | None:
        path = self._path(frame, "label_2")
        return read_objects(path) if path.parent.is_dir() else None

    def _image_size(self, frame: str) -> tuple[int, int]:
        path = self._path(frame, "image_2")
        return read_image_size(path) if path.is_file() else USUAL_IMAGE_SIZE

    def _path(self, frame: str, kind: str) -> Path:
        part = "testing" if frame.startswith(TESTING) else "training"
        return self.root.joinpath(part, kind, frame.removeprefix(TESTING) + SUFFIXES[kind])


def _stems(part: Path) -> list[str]:
    """The frames that have a scan or labels. Hidden files, which macOS leaves beside each copy, are no frames."""
    return sorted(
        {path.stem for kind in ("velodyne", "label_2") for path in (part / kind).glob(f"[!.]*{SUFFIXES[kind]}")}
    )
