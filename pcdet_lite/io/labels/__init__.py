"""Read and write one frame's boxes in any format."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from pcdet_lite.io.files.json_file import read_json
from pcdet_lite.io.labels.box_text import read_box_text, write_boxes
from pcdet_lite.io.labels.convention import OUR_CONVENTION, BoxConvention
from pcdet_lite.io.labels.labelcloud import parse_labelcloud, write_labelcloud
from pcdet_lite.io.labels.sustechpoints import parse_sustechpoints, write_sustechpoints
from pcdet_lite.structures import Boxes, Detections, UserError

BOX_SUFFIXES = (".txt", ".csv", ".json")


class BoxFormat(NamedTuple):
    suffix: str
    write: Callable[[str | Path, Detections], None]


BOX_FORMATS = {
    "txt": BoxFormat(".txt", write_boxes),
    "labelcloud": BoxFormat(".json", write_labelcloud),
    "sustechpoints": BoxFormat(".json", write_sustechpoints),
}


def read_boxes(path: str | Path, convention: BoxConvention = OUR_CONVENTION) -> Boxes:
    """Read text lines, or the JSON of labelCloud or SUSTechPOINTS. An empty file is a frame with no object.

    The JSON formats define their own convention, but for the unit of labelCloud's angles.
    """
    path = Path(path)
    if path.suffix.lower() != ".json":
        return read_box_text(path, convention)
    match content := read_json(path):
        case list():
            return parse_sustechpoints(path, content)
        case {"objects": _} if "figures" not in content:
            return parse_labelcloud(path, content, convention)
        case {"items": _}:
            raise UserError(f"{path} is a Datumaro export of many frames. Leave it in the export's annotations folder.")
    raise UserError(f"{path} is not a label file of labelCloud or SUSTechPOINTS. From CVAT, export as Datumaro 3D.")
