"""labelCloud: a JSON file per cloud, with centroids or vertices, and `_classes.json` beside them."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field, TypeAdapter

from pcdet_lite.io.files.json_file import read_json, validate, write_json
from pcdet_lite.io.files.limits import check_box_count
from pcdet_lite.io.labels.base import FileWriter, LabelFormat, class_color
from pcdet_lite.io.labels.convention import BoxConvention
from pcdet_lite.io.labels.cuboids import Cuboid, Name, Number, Size, Vector, by_axis, euler_matrix, stand_upright
from pcdet_lite.structures import Boxes, Detections, UserError
from pcdet_lite.structures.geometry import wrap_angle

CLASSES_FILE = "_classes.json"
_UNITS = {"centroid_abs": "degrees", "centroid_rel": "radians"}


class _Class(BaseModel):
    name: Name
    id: int


class Settings(BaseModel):
    classes: list[_Class] = []
    format: str | None = None
    created_with: Any = None

    @property
    def has_length_first(self) -> bool:
        """Before 1.1.0, labelCloud wrote the sizes of a KITTI line as `l w h`."""
        version = self.created_with.get("version") if isinstance(self.created_with, dict) else None
        return str(version).startswith(("0.", "1.0"))


class _Dimensions(BaseModel):
    length: Size
    width: Size
    height: Size


class _ByCentroid(BaseModel):
    name: Name
    centroid: Vector
    dimensions: _Dimensions
    rotations: Vector


class _ByVertices(BaseModel):
    name: Name
    vertices: Annotated[list[tuple[Number, Number, Number]], Field(min_length=8, max_length=8)]


class _File(BaseModel):
    objects: list[dict[str, Any]]


_SETTINGS, _FILE = TypeAdapter(Settings), TypeAdapter(_File)
_OBJECTS: dict[bool, TypeAdapter[Any]] = {False: TypeAdapter(_ByCentroid), True: TypeAdapter(_ByVertices)}


def read_settings(folder: Path) -> Settings:
    """The classes and the format that labelCloud recorded in a folder of labels, if it did."""
    path = folder / CLASSES_FILE
    return validate(path, _SETTINGS, read_json(path)) if path.is_file() else Settings()


def _recognises(content: object) -> bool:
    match content:
        case {"objects": [dict(first), *_]}:
            return not first.keys().isdisjoint(("centroid", "dimensions", "rotations", "vertices"))
        case {"objects": []}:
            return True
    return False


def parse_labelcloud(path: Path, content: object, convention: BoxConvention) -> Boxes:
    objects = _objects(path, content)
    unit = _find_unit(path, _angles(objects), convention.yaw_unit)
    cuboids = []
    for index, item in enumerate(objects):
        if isinstance(item, _ByCentroid):
            size = item.dimensions.length, item.dimensions.width, item.dimensions.height
            angles = np.radians(item.rotations.xyz).tolist() if unit == "degrees" else item.rotations.xyz
            cuboids.append(Cuboid(item.name, item.centroid.xyz, size, euler_matrix(angles, "zyx")))
        else:
            corners = np.array(item.vertices)
            edges = corners[[3, 1, 4]] - corners[0]
            lengths = np.linalg.norm(edges, axis=1)
            if not (np.isfinite(lengths) & (lengths > 0)).all():
                raise UserError(f"{path}, objects[{index}]: its vertices enclose no volume. Correct or delete it.")
            cuboids.append(Cuboid(item.name, corners.mean(axis=0).tolist(), lengths.tolist(), edges.T / lengths))
    return stand_upright(path, cuboids)


def _objects(path: Path, content: object) -> list[_ByCentroid | _ByVertices]:
    objects = validate(path, _FILE, content).objects
    check_box_count(path, len(objects))
    return [validate(f"{path}, objects[{i}]", _OBJECTS["vertices" in item], item) for i, item in enumerate(objects)]


def _angles(objects: list[_ByCentroid | _ByVertices]) -> np.ndarray:
    return np.array([item.rotations.xyz for item in objects if isinstance(item, _ByCentroid)])


def _evident_unit(angles: np.ndarray) -> str | None:
    """`centroid_abs` has degrees from 0 to 360, and `centroid_rel` the same keys with radians from -π to π."""
    if (np.abs(angles) > 2 * np.pi + 0.01).any():
        return "degrees"
    return "radians" if (angles < 0).any() else None


def _find_unit(path: Path, angles: np.ndarray, yaw_unit: str) -> str:
    """The values outrank `_classes.json`, which outranks the key: one dataset may hold folders of either unit."""
    evident = _evident_unit(angles)
    if evident == "degrees" or not angles.any():
        return "degrees"
    if evident and yaw_unit != "degrees":  # another program may write negative degrees
        return evident
    folder = path.parent
    unit = _recorded_unit(folder) or (
        _folder_unit(folder, folder.stat().st_mtime_ns) if yaw_unit == "auto" else yaw_unit
    )
    if unit is None:
        raise UserError(
            f"The angles in {path} may be degrees or radians, and no {CLASSES_FILE} beside it says which. "
            "Set data.yaw_unit=degrees for labelCloud's centroid_abs, or data.yaw_unit=radians for centroid_rel."
        )
    return unit


def _recorded_unit(folder: Path) -> str | None:
    return _UNITS.get(read_settings(folder).format or "")


@lru_cache(maxsize=64)
def _folder_unit(folder: Path, _changed: int) -> str | None:
    return _first_evident_unit(folder)


def _first_evident_unit(folder: Path) -> str | None:
    return next(filter(None, map(_evident_unit, _folder_angles(folder))), None)


def _folder_angles(folder: Path) -> Iterator[np.ndarray]:
    for path in sorted(folder.glob("*.[jJ][sS][oO][nN]")):
        with suppress(UserError):  # a bad file is reported when its own turn comes
            yield _angles(_objects(path, read_json(path)))


def _unit_to_write(folder: Path) -> str:
    """New files, and a new `_classes.json`, must not change how those already there are read."""
    if unit := _recorded_unit(folder) or _first_evident_unit(folder):
        return unit
    if not (folder / CLASSES_FILE).exists() and any(angles.any() for angles in _folder_angles(folder)):
        raise UserError(
            f"The labels in {folder} may be in degrees or radians, and new files would decide how they are read.\n"
            f"Copy labelCloud's {CLASSES_FILE} there, or choose another output."
        )
    return "degrees"


def write_labelcloud(path: str | Path, detections: Detections) -> None:
    """Write `centroid_abs`, or `centroid_rel` where the folder uses that. A missing `_classes.json` is added."""
    path = Path(path)
    in_radians = _unit_to_write(path.parent) == "radians"
    yaws = wrap_angle(detections.boxes[:, 6]) if in_radians else np.degrees(detections.boxes[:, 6]) % 360
    objects = [
        {
            "name": name,
            "centroid": by_axis(box[:3]),
            "dimensions": dict(zip(("length", "width", "height"), box[3:6], strict=True)),
            "rotations": {"x": 0, "y": 0, "z": yaw},
        }
        for name, box, yaw in zip(detections.names, detections.boxes.tolist(), yaws.tolist(), strict=True)
    ]
    write_json(path, {"objects": objects})
    if not (path.parent / CLASSES_FILE).exists():
        classes = [{"name": name, "id": i, "color": class_color(i)} for i, name in enumerate(detections.classes)]
        name = "centroid_rel" if in_radians else "centroid_abs"
        settings = {"classes": classes, "default": 0, "type": "object_detection", "format": name}
        write_json(path.parent / CLASSES_FILE, settings)


LABELCLOUD = LabelFormat(
    "labelcloud",
    (".json",),
    _recognises,
    parse_labelcloud,
    partial(FileWriter, ".json", write_labelcloud),
    folders=("pointclouds", "labels"),
)
