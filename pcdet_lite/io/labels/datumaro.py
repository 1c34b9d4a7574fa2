"""CVAT's "Datumaro 3D" export: `annotations/SUBSET.json` holds the boxes of many frames."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter

from pcdet_lite.io.files.json_file import read_json, validate
from pcdet_lite.io.files.limits import check_box_count
from pcdet_lite.io.labels.cuboids import Cuboid, Name, Number, Size, euler_matrix, stand_upright
from pcdet_lite.structures import Boxes, UserError


class _Label(BaseModel):
    name: Name


class _Labels(BaseModel):
    labels: list[_Label]


class _Categories(BaseModel):
    label: _Labels


class _Item(BaseModel):
    id: Name
    annotations: list[dict[str, Any]] = []


class _File(BaseModel):
    categories: _Categories
    items: list[_Item]


class _Cuboid(BaseModel):
    label_id: int
    position: tuple[Number, Number, Number]
    rotation: tuple[Number, Number, Number]
    scale: tuple[Size, Size, Size]
    attributes: dict[str, Any] = {}


_FILE, _CUBOID = TypeAdapter(_File), TypeAdapter(_Cuboid)


def is_datumaro(path: Path) -> bool:
    return isinstance(content := read_json(path), dict) and "items" in content


def read_datumaro(path: str | Path) -> dict[str, Boxes]:
    """The boxes of each frame, by its id: the path of its scan below `point_clouds/SUBSET/`, without the suffix."""
    path = Path(path)
    export = validate(path, _FILE, read_json(path))
    names = [label.name for label in export.categories.label.labels]
    frames = {}
    for item in export.items:
        if item.id in frames:
            raise UserError(f"{path} lists the frame {item.id!r} twice. Give the scans distinct names.")
        check_box_count(path, len(item.annotations))
        cuboids = []
        for index, annotation in enumerate(item.annotations):
            if annotation.get("type") != "cuboid_3d":
                continue
            where = f"{path}, frame {item.id!r}, annotations[{index}]"
            box = validate(where, _CUBOID, annotation)
            if not 0 <= box.label_id < len(names):
                raise UserError(f"{where}: label_id is {box.label_id}, but {len(names)} labels exist. Export it again.")
            if not box.attributes.get("outside"):  # the frame in which a track has ended
                cuboids.append(Cuboid(names[box.label_id], box.position, box.scale, euler_matrix(box.rotation, "xyz")))
        frames[item.id] = stand_upright(path, cuboids)
    return frames
