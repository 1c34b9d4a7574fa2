"""The formats of box labels. Each is one file of this folder, and one row of `LABEL_FORMATS`."""

from pathlib import Path
from typing import Any

from pcdet_lite.io.files.json_file import read_json
from pcdet_lite.io.labels.base import Export, LabelFormat
from pcdet_lite.io.labels.box_text import TEXT
from pcdet_lite.io.labels.convention import OUR_CONVENTION, BoxConvention
from pcdet_lite.io.labels.datumaro import DATUMARO
from pcdet_lite.io.labels.labelcloud import LABELCLOUD
from pcdet_lite.io.labels.supervisely import SUPERVISELY
from pcdet_lite.io.labels.supervisely_episodes import SUPERVISELY_EPISODES
from pcdet_lite.io.labels.sustechpoints import SUSTECHPOINTS
from pcdet_lite.io.labels.xtreme1 import XTREME1
from pcdet_lite.structures import Boxes, UserError

# The first row that recognises a file reads it.
LABEL_FORMATS = {
    row.name: row for row in (TEXT, SUPERVISELY_EPISODES, SUPERVISELY, DATUMARO, XTREME1, LABELCLOUD, SUSTECHPOINTS)
}
BOX_SUFFIXES = tuple(dict.fromkeys(suffix for row in LABEL_FORMATS.values() for suffix in row.suffixes))
CONVERSION = "Save each scan's boxes as a .txt file with the scan's name, and a line `x y z l w h yaw class` a box."


def read_boxes(path: str | Path, convention: BoxConvention = OUR_CONVENTION) -> Boxes:
    """Read one frame's boxes from text, or from the JSON of labelCloud, SUSTechPOINTS, Supervisely or Xtreme1.

    Args:
        path: The label file. An empty text file is a frame with no object.
        convention: How text differs from our box. JSON defines its own, but for the unit of labelCloud's angles.

    Returns:
        `.geometry` [M, 7] as `x y z l w h yaw`, in the file's units and radians; `.names` [M]; and `.track_ids` [M],
        or None if the file has no ids.

    Raises:
        UserError: The file is missing, damaged or ambiguous, or labels many frames, which `data.Folder` reads.
    """
    labels = read_label_file(Path(path), convention)
    if isinstance(labels, Export):
        raise UserError(f"{path} labels many frames. Leave it where the export put it, and read the whole folder.")
    return labels


def read_label_file(path: Path, convention: BoxConvention = OUR_CONVENTION) -> Boxes | Export:
    row, content = recognise(path)
    if row is None:
        raise UserError(
            f"{path} is not a label file of labelCloud, SUSTechPOINTS, Supervisely, Xtreme1 or CVAT's Datumaro 3D.\n"
            + CONVERSION
        )
    return row.read(path, content, convention)


def recognise(path: Path) -> tuple[LabelFormat | None, Any]:
    """A file's format, if it has one of ours, and its parsed JSON. A file with another suffix is taken as text."""
    if path.suffix.lower() != ".json":
        return TEXT, None
    content = read_json(path)
    return next(
        (row for row in LABEL_FORMATS.values() if ".json" in row.suffixes and row.recognises(content)), None
    ), content
