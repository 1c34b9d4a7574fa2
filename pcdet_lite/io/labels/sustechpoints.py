"""SUSTechPOINTS: `label/FRAME.json`, a list of objects. Its `fusion` branch saves the list under `objs`."""

from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter

from pcdet_lite.io.files.json_file import validate, write_json
from pcdet_lite.io.files.limits import check_box_count
from pcdet_lite.io.labels.base import FileWriter, LabelFormat, tracks_of
from pcdet_lite.io.labels.convention import BoxConvention
from pcdet_lite.io.labels.cuboids import (
    Cuboid,
    Extent,
    Name,
    Vector,
    by_axis,
    euler_matrix,
    stand_upright,
    track_number,
)
from pcdet_lite.structures import Boxes, Detections


class _Pose(BaseModel):
    position: Vector
    scale: Extent
    rotation: Vector


class _Object(BaseModel):
    obj_id: Any = None
    obj_type: Name
    psr: _Pose

    def cuboid(self) -> Cuboid:
        rotation = euler_matrix(self.psr.rotation.xyz, "xyz")
        return Cuboid(self.obj_type, self.psr.position.xyz, self.psr.scale.xyz, rotation, track_number(self.obj_id))


_OBJECTS = TypeAdapter(list[_Object])


def _recognises(content: object) -> bool:
    match content:
        case [] | [{"psr": _} | {"obj_type": _}, *_]:
            return True
        case {"objs": list(objects)}:
            return _recognises(objects)
    return False


def parse_sustechpoints(path: Path, content: Any, _convention: BoxConvention) -> Boxes:
    objects = content["objs"] if isinstance(content, dict) else content
    check_box_count(path, len(objects))
    return stand_upright(path, [item.cuboid() for item in validate(path, _OBJECTS, objects)])


def write_sustechpoints(path: str | Path, detections: Detections) -> None:
    """The program needs an id on every box, so those with no track are numbered within their frame."""
    tracks = tracks_of(detections)
    unused = count(max(filter(None, tracks), default=0) + 1)
    objects = [
        {
            "obj_id": str(next(unused) if track is None else track),
            "obj_type": name,
            "psr": {"position": by_axis(box[:3]), "scale": by_axis(box[3:6]), "rotation": by_axis((0, 0, box[6]))},
        }
        for name, box, track in zip(detections.names, detections.boxes.tolist(), tracks, strict=True)
    ]
    write_json(Path(path), objects)


SUSTECHPOINTS = LabelFormat(
    "sustechpoints",
    (".json",),
    _recognises,
    parse_sustechpoints,
    partial(FileWriter, ".json", write_sustechpoints),
    folders=("lidar", "label"),
)
