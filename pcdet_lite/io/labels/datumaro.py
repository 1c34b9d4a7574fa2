"""CVAT's "Datumaro 3D" export: `annotations/SUBSET.json` holds the boxes of many frames."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter

from pcdet_lite.io.files.json_file import validate, write_json
from pcdet_lite.io.files.limits import check_box_count
from pcdet_lite.io.labels.base import Export, LabelFormat, ProjectWriter, tracks_of
from pcdet_lite.io.labels.convention import BoxConvention
from pcdet_lite.io.labels.cuboids import Cuboid, Name, Number, Size, euler_matrix, stand_upright, track_number
from pcdet_lite.structures import Detections, UserError

_POINT_CLOUD = 6  # among Datumaro's media types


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


def _recognises(content: object) -> bool:
    return isinstance(content, dict) and "items" in content


def parse_datumaro(path: Path, content: object, _convention: BoxConvention) -> Export:
    """An item's id is the path of its scan below `point_clouds/SUBSET/`, without the suffix."""
    export = validate(path, _FILE, content)
    names = [label.name for label in export.categories.label.labels]
    frames = {}
    for item in export.items:
        if (scan := f"{path.stem}/{item.id}") in frames:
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
                rotation, track = euler_matrix(box.rotation, "xyz"), track_number(box.attributes.get("track_id"))
                cuboids.append(Cuboid(names[box.label_id], box.position, box.scale, rotation, track))
        frames[scan] = stand_upright(path, cuboids)
    return Export(frames)


class _Writer(ProjectWriter):
    """Each sequence is a subset, which CVAT imports as a task of its own."""

    unnamed_sequence = "default"

    def scan_file(self, sequence: str, stem: str) -> Path:
        return self.output / "point_clouds" / sequence / f"{stem}.pcd"

    def sequence_files(self, sequence: str) -> list[Path]:
        return [self.output / "annotations" / f"{sequence}.json"]

    def finish(self) -> None:
        labels = [{"name": name, "parent": "", "attributes": []} for name in self.classes]
        for sequence, frames in self.sequences.items():
            items = [
                {
                    "id": stem,
                    "annotations": _annotations(detections),
                    "attr": {"frame": index},
                    "point_cloud": {"path": f"{stem}.pcd"},
                }
                for index, (stem, detections) in enumerate(frames.items())
            ]
            categories = {"label": {"labels": labels, "attributes": ["occluded"]}}
            head = {"dm_format_version": "1.0", "media_type": _POINT_CLOUD, "info": {}, "categories": categories}
            write_json(self.sequence_files(sequence)[0], head | {"items": items})


def _annotations(detections: Detections) -> list[dict[str, Any]]:
    rows = zip(detections.labels.tolist(), detections.boxes.tolist(), tracks_of(detections), strict=True)
    return [
        {
            "id": index,
            "type": "cuboid_3d",
            "attributes": {"occluded": False} | ({} if track is None else {"track_id": track, "keyframe": True}),
            "group": 0,
            "label_id": label,
            "position": box[:3],
            "rotation": [0, 0, box[6]],
            "scale": box[3:6],
        }
        for index, (label, box, track) in enumerate(rows)
    ]


DATUMARO = LabelFormat("datumaro", (".json",), _recognises, parse_datumaro, _Writer, labels_many=True)
