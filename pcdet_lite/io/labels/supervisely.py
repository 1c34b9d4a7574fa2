"""Supervisely's point cloud projects: `DATASET/ann/NAME.pcd.json` labels `DATASET/pointcloud/NAME.pcd`."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, Field, TypeAdapter

from pcdet_lite.io.files.json_file import validate, write_json
from pcdet_lite.io.files.limits import check_box_count
from pcdet_lite.io.files.notices import warn_once
from pcdet_lite.io.labels.base import LabelFormat, ProjectWriter, class_color, tracks_of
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
from pcdet_lite.structures import Boxes, Detections, Scene, UserError
from pcdet_lite.structures.geometry import wrap_angle

Json = dict[str, Any]
_SHAPE = "cuboid_3d"
_FRONT_ALONG_Y = euler_matrix((0, 0, math.pi / 2), "xyz")


class Object(BaseModel):
    key: str
    name: Name = Field(alias="classTitle")
    figures: Any = None  # only CVAT writes this


class _Geometry(BaseModel):
    position: Vector
    rotation: Vector
    dimensions: Extent


class _Figure(BaseModel):
    object_key: str = Field(alias="objectKey")
    geometry: _Geometry


class _File(BaseModel):
    objects: list[Object]
    figures: list[Json]


class Track(NamedTuple):
    object: Object
    id: int


_FILE, _FIGURE = TypeAdapter(_File), TypeAdapter(_Figure)


def _recognises(content: object) -> bool:
    return isinstance(content, dict) and "objects" in content and isinstance(content.get("figures"), list)


def parse_supervisely(path: Path, content: object, _convention: BoxConvention) -> Boxes:
    file = validate(path, _FILE, content)
    return parse_figures(path, "", file.figures, {o.key: Track(o, track_number(o.key)) for o in file.objects})


def parse_figures(path: Path, place: str, figures: Sequence[Json], tracks: Mapping[str, Track]) -> Boxes:
    """One frame's boxes. Supervisely's boxes face +y, but CVAT exports its own unchanged, and they face +x."""
    check_box_count(path, len(figures))
    cuboids = []
    for index, item in enumerate(figures):
        if (shape := item.get("geometryType", _SHAPE)) != _SHAPE:
            warn_once(path, "shapes", f"passing over figures of the type {shape!r:.40}. Only {_SHAPE} is read.")
            continue
        where = f"{path}, {place}figures[{index}]"
        figure = validate(where, _FIGURE, item)
        if (track := tracks.get(figure.object_key)) is None:
            raise UserError(f"{where}: its objectKey is not among the file's objects. Export it again.")
        size, rotation = figure.geometry.dimensions.xyz, euler_matrix(figure.geometry.rotation.xyz, "xyz")
        if track.object.figures is None:
            size, rotation = (size[1], size[0], size[2]), rotation @ _FRONT_ALONG_Y
        cuboids.append(Cuboid(track.object.name, figure.geometry.position.xyz, size, rotation, track.id))
    return stand_upright(path, cuboids)


def key_of(*identity: object) -> str:
    """A key in the form of a UUID, the same in every run."""
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:32]


def objects_and_figures(sequence: str, stem: str, detections: Detections) -> tuple[list[Json], list[Json]]:
    """The boxes of one track share an object's key. A box with no track is an object of its own."""
    objects, figures = {}, []
    turns = wrap_angle(detections.boxes[:, 6] - math.pi / 2).tolist()
    rows = zip(detections.names, detections.boxes.tolist(), turns, tracks_of(detections), strict=True)
    for index, (name, (x, y, z, length, width, height, _), turn, track) in enumerate(rows):
        key = key_of("object", sequence, name, (stem, index) if track is None else track)
        objects[key] = {"key": key, "classTitle": name, "tags": []}
        geometry = {
            "position": by_axis((x, y, z)),
            "rotation": by_axis((0, 0, turn)),
            "dimensions": by_axis((width, length, height)),
        }
        figure_key = key_of("figure", sequence, stem, index)
        figures.append({"key": figure_key, "objectKey": key, "geometryType": _SHAPE, "geometry": geometry})
    return list(objects.values()), figures


class SuperviselyWriter(ProjectWriter):
    """What projects and episodes share: a folder for each sequence, and `meta.json` with the classes."""

    unnamed_sequence = "ds0"
    project_type: str

    def scan_file(self, sequence: str, stem: str) -> Path:
        return self.output / sequence / "pointcloud" / f"{stem}.pcd"

    def sequence_files(self, sequence: str) -> list[Path]:
        return [self.output / "meta.json"]

    def finish(self) -> None:
        classes = [
            {"title": name, "shape": _SHAPE, "color": class_color(index).upper(), "geometry_config": {}}
            for index, name in enumerate(self.classes)
        ]
        write_json(self.output / "meta.json", {"classes": classes, "tags": [], "projectType": self.project_type})


class _Writer(SuperviselyWriter):
    project_type = "point_clouds"

    def __init__(self, output: Path) -> None:
        super().__init__(output)
        self.ids: dict[str, dict[str, int]] = {"tags": {}, "objects": {}, "figures": {}, "videos": {}}

    def files(self, name: Path) -> list[Path]:
        (scan,) = super().files(name)
        return [scan.parent.with_name("ann") / f"{scan.name}.json", scan]

    def sequence_files(self, sequence: str) -> list[Path]:
        return [*super().sequence_files(sequence), self.output / "key_id_map.json"]

    def write(self, name: Path, scene: Scene, detections: Detections) -> None:
        super().write(name, scene, detections)
        objects, figures = objects_and_figures(*self.place(name), detections)
        content = {"description": "", "key": key_of(self.place(name)), "tags": []}
        write_json(self.files(name)[0], content | {"objects": objects, "figures": figures})
        for kind, items in (("objects", objects), ("figures", figures), ("videos", [content])):
            for item in items:
                self.ids[kind].setdefault(str(item["key"]), len(self.ids[kind]))

    def finish(self) -> None:
        """Supervisely does without `key_id_map.json`, but CVAT needs it to import the project."""
        super().finish()
        write_json(self.output / "key_id_map.json", self.ids)


SUPERVISELY = LabelFormat("supervisely", (".json",), _recognises, parse_supervisely, _Writer)
