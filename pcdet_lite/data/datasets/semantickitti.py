"""SemanticKITTI (Behley et al., 2019), read in place, scan by scan."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from pcdet_lite.data.datasets.base import Dataset
from pcdet_lite.io.files.binary import read_rows
from pcdet_lite.io.labels.point_labels import read_point_labels
from pcdet_lite.structures import UNLABELLED, Scene, UserError

# The benchmark's classes and the ids in each. Predictions are written as the first; those above 250 are in motion.
CLASS_IDS = {
    "car": (10, 252),
    "bicycle": (11,),
    "motorcycle": (15,),
    "truck": (18, 258),
    "other-vehicle": (20, 13, 16, 256, 257, 259),
    "person": (30, 254),
    "bicyclist": (31, 253),
    "motorcyclist": (32, 255),
    "road": (40, 60),
    "parking": (44,),
    "sidewalk": (48,),
    "other-ground": (49,),
    "building": (50,),
    "fence": (51,),
    "vegetation": (70,),
    "trunk": (71,),
    "terrain": (72,),
    "pole": (80,),
    "traffic-sign": (81,),
}
IGNORED_IDS = (0, 1, 52, 99)  # unlabelled, outlier, other structure, other object
UNKNOWN = -2
VAL_SEQUENCES, TEST_SEQUENCES = ["08"], [str(number) for number in range(11, 22)]


class SemanticKitti(Dataset):
    """SemanticKITTI (Behley et al., 2019): single scans with point labels, in metres. Frame ids are `08/000720`.

    Args:
        root: The folder that holds `sequences/`. Poses and calibration are not needed.
    """

    point_classes = tuple(CLASS_IDS)
    point_class_ids = tuple(ids[0] for ids in CLASS_IDS.values())
    unlabelled_id = 0

    def __init__(self, root: str | Path) -> None:
        root = Path(root).absolute()
        for self.root in (root / "sequences", root / "dataset" / "sequences", root):
            if scans := sorted(self.root.glob("*/velodyne/[!.]*.bin")):
                break
        else:
            raise UserError(
                f"There is no sequences/*/velodyne/*.bin in {root}. "
                "Set data.root to the folder that holds SemanticKITTI's sequences/."
            )
        self._frames = np.array([f"{path.parts[-3]}/{path.stem}" for path in scans])
        self._class_of = np.full(1 << 16, UNKNOWN, np.int16)
        for label, ids in [*enumerate(CLASS_IDS.values()), (UNLABELLED, IGNORED_IDS)]:
            self._class_of[list(ids)] = label

    def frames(self) -> Sequence[str]:
        return self._frames.tolist()

    def sequence(self, frame: str) -> str:
        return frame.partition("/")[0]

    def splits(self) -> Mapping[str, Sequence[str]]:
        return {
            split: [frame for frame in self.frames() if self.sequence(frame) in sequences]
            for split, sequences in (("val", VAL_SEQUENCES), ("test", TEST_SEQUENCES))
        }

    def read(self, frame: str) -> Scene:
        scan, label_file = self.files([frame])
        points, labels = read_rows(scan, 4), None
        if label_file.parent.is_dir():
            ids = read_point_labels(label_file, len(points)).ids
            labels = self._class_of[ids]
            if (unknown := np.unique(ids[labels == UNKNOWN])).size:
                raise UserError(
                    f"{label_file} holds label ids that SemanticKITTI lacks: {', '.join(map(str, unknown[:10]))}.\n"
                    "Correct the file or, for classes of your own, use data=folder."
                )
        return Scene(frame, points[:, :3].copy(), {"intensity": points[:, 3].copy()}, point_labels=labels)

    def files(self, frames: Sequence[str]) -> Sequence[Path]:
        kinds = ("/velodyne/", ".bin"), ("/labels/", ".label")
        return [self.root / (frame.replace("/", folder) + suffix) for frame in frames for folder, suffix in kinds]

    def reference(self, frame: str) -> str:
        return f"sequences/{frame.replace('/', '/predictions/')}.label"
