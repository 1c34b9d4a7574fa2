"""SUSTechPOINTS: `label/FRAME.json`, a list of objects with a position, a scale and a rotation."""

from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from pcdet_lite.io.files.json_file import validate, write_json
from pcdet_lite.io.files.limits import check_box_count
from pcdet_lite.io.labels.cuboids import Cuboid, Name, Size, Vector, euler_matrix, stand_upright
from pcdet_lite.structures import Boxes, Detections


class _Scale(Vector):
    x: Size
    y: Size
    z: Size


class _Pose(BaseModel):
    position: Vector
    scale: _Scale
    rotation: Vector


class _Object(BaseModel):
    obj_type: Name
    psr: _Pose


_FILE = TypeAdapter(list[_Object])


def parse_sustechpoints(path: Path, content: list[object]) -> Boxes:
    check_box_count(path, len(content))
    cuboids = [
        Cuboid(item.obj_type, item.psr.position.xyz, item.psr.scale.xyz, euler_matrix(item.psr.rotation.xyz, "xyz"))
        for item in validate(path, _FILE, content)
    ]
    return stand_upright(path, cuboids)


def write_sustechpoints(path: str | Path, detections: Detections) -> None:
    objects = [
        {
            "obj_id": str(number),
            "obj_type": name,
            "psr": {
                "position": {"x": x, "y": y, "z": z},
                "scale": {"x": length, "y": width, "z": height},
                "rotation": {"x": 0, "y": 0, "z": yaw},
            },
        }
        for number, (name, (x, y, z, length, width, height, yaw)) in enumerate(
            zip(detections.names, detections.boxes.tolist(), strict=True), 1
        )
    ]
    write_json(Path(path), objects)
