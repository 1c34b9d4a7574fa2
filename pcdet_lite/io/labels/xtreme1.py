"""Xtreme1: `result/FRAME.json` beside `lidar_point_cloud_0/FRAME.pcd`. An export has a list of results, by source."""

from pathlib import Path
from typing import Any

from pydantic import AliasChoices, BaseModel, Field, TypeAdapter

from pcdet_lite.io.files.json_file import validate, write_json
from pcdet_lite.io.files.limits import check_box_count
from pcdet_lite.io.files.notices import warn_once
from pcdet_lite.io.labels.base import LabelFormat, ProjectWriter, tracks_of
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

_BOX = "3D_BOX"


class _Contour(BaseModel):
    center: Vector = Field(alias="center3D")
    size: Extent = Field(alias="size3D")
    rotation: Vector = Field(alias="rotation3D")


class _Box(BaseModel):
    name: Name = Field(alias="className")
    contour: _Contour


class _Result(BaseModel):
    source: Any = Field(None, alias="sourceName")
    objects: list[dict[str, Any]] | None = Field(None, validation_alias=AliasChoices("objects", "instances"))


_RESULTS, _OBJECT = TypeAdapter(list[_Result]), TypeAdapter(_Box)


def _recognises(content: object) -> bool:
    match content:
        case {"objects": [{"contour": _}, *_]} | {"instances": [{"contour": _}, *_]}:
            return True
        case {"sourceType": _} | {"sourceName": _} | [{"objects": [] | None}, *_]:
            return True
        case [dict(first), *_]:
            return _recognises(first)
    return False


def parse_xtreme1(path: Path, content: object, _convention: BoxConvention) -> Boxes:
    results = validate(path, _RESULTS, content if isinstance(content, list) else [content])
    objects = [item for result in _by_people(path, results) for item in result.objects or ()]
    check_box_count(path, len(objects))
    cuboids = []
    for index, item in enumerate(objects):
        if item.get("type", _BOX) != _BOX:  # such as a box's outline in a camera's image
            continue
        # A model's box has no className until somebody confirms it.
        named = item | {"className": item.get("className") or item.get("modelClass")}
        box = validate(f"{path}, objects[{index}]", _OBJECT, named)
        rotation = euler_matrix(box.contour.rotation.xyz, "xyz")
        track = track_number(item.get("trackId") or item.get("trackName"))
        cuboids.append(Cuboid(box.name, box.contour.center.xyz, box.contour.size.xyz, rotation, track))
    return stand_upright(path, cuboids)


def _by_people(path: Path, results: list[_Result]) -> list[_Result]:
    """An export may also hold the results of model runs, which would give each object twice."""
    sources = {str(result.source) for result in results if result.objects}
    truth = [result for result in results if str(result.source).lower() == "ground truth"]
    if truth and (others := sources - {str(result.source) for result in truth}):
        warn_once(path, "sources", f"reading its Ground Truth, and passing over {', '.join(sorted(others))}.")
    elif not truth and len(sources) > 1:
        raise UserError(f"{path} holds boxes from {' and '.join(sorted(sources))}. Export only one of these results.")
    return truth or results


class _Writer(ProjectWriter):
    """Xtreme1 takes a folder whose name starts with `scene` as a sequence."""

    unnamed_sequence = ""

    def scan_file(self, sequence: str, stem: str) -> Path:
        scene = sequence if not sequence or sequence.lower().startswith("scene") else f"scene_{sequence}"
        return self.output / scene / "lidar_point_cloud_0" / f"{stem}.pcd"

    def files(self, name: Path) -> list[Path]:
        (scan,) = super().files(name)
        return [scan.parent.with_name("result") / f"{scan.stem}.json", scan]

    def write(self, name: Path, scene: Scene, detections: Detections) -> None:
        super().write(name, scene, detections)
        rows = zip(detections.names, detections.boxes.tolist(), tracks_of(detections), strict=True)
        objects = [
            {
                "type": _BOX,
                "className": class_name,
                "contour": {
                    "center3D": by_axis(box[:3]),
                    "size3D": by_axis(box[3:6]),
                    "rotation3D": by_axis((0, 0, box[6])),
                },
                # Every box needs a track, so one that has none gets its own.
                "trackId": f"{name.stem}-{number}" if track is None else str(track),
                "trackName": str(number if track is None else track),
            }
            for number, (class_name, box, track) in enumerate(rows, 1)
        ]
        write_json(self.files(name)[0], {"sourceType": "EXTERNAL_GROUND_TRUTH", "objects": objects})


XTREME1 = LabelFormat("xtreme1", (".json",), _recognises, parse_xtreme1, _Writer)
