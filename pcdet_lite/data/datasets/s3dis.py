"""S3DIS (Armeni et al., 2016), read in place, room by room."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from pcdet_lite.data.cache import cached_arrays
from pcdet_lite.data.datasets.base import Dataset
from pcdet_lite.io.benchmarks.s3dis import read_object
from pcdet_lite.structures import Scene, UserError

CLASSES = (
    "ceiling", "floor", "wall", "beam", "column", "window", "door", "table", "chair", "sofa", "bookcase", "board",
    "clutter",
)  # fmt: skip
LABEL_OF = {name: label for label, name in enumerate(CLASSES)} | {"stairs": CLASSES.index("clutter")}
COLOURS = ("red", "green", "blue")
VAL_AREA = "Area_5"


class S3DIS(Dataset):
    """S3DIS (Armeni et al., 2016): rooms with colours and point labels, in metres. Frame ids are `Area_1/office_3`.

    Args:
        root: The folder that holds `Area_1` to `Area_6`.
        cache_dir: Where each room is kept as arrays, since its text is slow to read. None is the user's cache folder.
    """

    point_classes = CLASSES

    def __init__(self, root: str | Path, cache_dir: str | None = None) -> None:
        self.root, self.cache_dir = Path(root).absolute(), cache_dir
        rooms = sorted(path.parts[-3:-1] for path in self.root.glob("Area_*/[!.]*/Annotations"))
        if not rooms:
            below = sorted(path.parent for path in self.root.glob("*/Area_*"))
            raise UserError(
                f"There is no Area_*/ROOM/Annotations in {self.root}. Set data.root to "
                + (f"{below[0]}." if below else "the folder that holds S3DIS's Area_1 to Area_6.")
            )
        self._frames = ["/".join(room) for room in rooms]

    def frames(self) -> Sequence[str]:
        return self._frames

    def sequence(self, frame: str) -> str:
        return frame.partition("/")[0]

    def splits(self) -> Mapping[str, Sequence[str]]:
        return {"val": [frame for frame in self._frames if self.sequence(frame) == VAL_AREA]}

    def read(self, frame: str) -> Scene:
        room = cached_arrays(self.cache_dir, "s3dis", self.cache_key([frame]), partial(self._parse, frame))
        colours = dict(zip(COLOURS, room["colours"].copy(), strict=True))
        return Scene(frame, room["xyz"].copy(), colours, point_labels=room["labels"].copy())

    def files(self, frames: Sequence[str]) -> Sequence[Path]:
        folders = (self.root / frame / "Annotations" for frame in frames)
        return [path for folder in folders for path in sorted(folder.glob("[!.]*.[tT][xX][tT]"))]

    def reference(self, frame: str) -> str:
        return f"{frame}.label"

    def _parse(self, frame: str) -> dict[str, np.ndarray]:
        """A room is its objects, in the order of their files' names."""
        files = self.files([frame])
        labels = np.array([_label(path) for path in files], np.int16)
        objects = [read_object(path) for path in files]
        rows = np.concatenate([np.zeros((0, 6), np.float32), *objects])
        return {
            "xyz": rows[:, :3],
            "colours": np.ascontiguousarray(rows[:, 3:].T),
            "labels": labels.repeat([len(points) for points in objects]),
        }


def _label(path: Path) -> int:
    name = path.stem.partition("_")[0].lower()
    if name not in LABEL_OF:
        raise UserError(
            f"{path} is named after the class {name!r}, which S3DIS lacks. Its classes are {', '.join(LABEL_OF)}.\n"
            "Name the file CLASS_NUMBER.txt, or move it away."
        )
    return LABEL_OF[name]
