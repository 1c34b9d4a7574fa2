"""Supervisely's episodes: `EPISODE/annotation.json` labels all the scans in `EPISODE/pointcloud/`."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, TypeAdapter

from pcdet_lite.io.files.json_file import read_json, validate, write_json
from pcdet_lite.io.labels.base import Export, LabelFormat
from pcdet_lite.io.labels.convention import BoxConvention
from pcdet_lite.io.labels.supervisely import (
    Json,
    Object,
    SuperviselyWriter,
    Track,
    key_of,
    objects_and_figures,
    parse_figures,
)
from pcdet_lite.structures import UserError

FRAME_MAP = "frame_pointcloud_map.json"


class _Frame(BaseModel):
    index: int
    figures: list[Json] = []


class _Episode(BaseModel):
    objects: list[Object]
    frames: list[_Frame]
    frame_count: int | None = Field(None, alias="framesCount")


_EPISODE, _MAP = TypeAdapter(_Episode), TypeAdapter(dict[int, str])


def _recognises(content: object) -> bool:
    match content:
        case {"objects": _, "frames": _, "framesCount": _} | [{"objects": _, "frames": _, "framesCount": _}]:
            return True
    return False


def parse_episode(path: Path, content: Any, _convention: BoxConvention) -> Export:
    """A track's id is its object's place in the file. A frame that is not listed holds no object."""
    episode = validate(path, _EPISODE, content[0] if isinstance(content, list) else content)
    tracks = {item.key: Track(item, number) for number, item in enumerate(episode.objects)}
    scans = _scan_names(path, episode.frame_count)
    figures: dict[int, list[Json]] = {index: [] for index in sorted(scans)}
    for frame in episode.frames:
        if frame.index not in scans:
            raise UserError(f"{path} labels frame {frame.index}, which {FRAME_MAP} does not list. Export both again.")
        figures[frame.index] += frame.figures
    frames = {
        f"pointcloud/{scans[index]}": parse_figures(path, f"frame {index}, ", items, tracks)
        for index, items in figures.items()
    }
    return Export(frames, in_time_order=True)


def _scan_names(path: Path, frame_count: int | None) -> dict[int, str]:
    """Each frame's scan. Where there is no map, Supervisely takes the scans in the order of their names."""
    if (listing := path.with_name(FRAME_MAP)).is_file():
        return validate(listing, _MAP, read_json(listing))
    names = sorted(scan.name for scan in path.parent.glob("pointcloud/[!.]*"))
    if len(names) != frame_count:
        raise UserError(
            f"{path} has {frame_count} frames, but pointcloud/ beside it holds {len(names):,} files, and there is no "
            f"{FRAME_MAP} to say which is which. Copy that file from the export."
        )
    return dict(enumerate(names))


class _Writer(SuperviselyWriter):
    project_type = "point_cloud_episodes"

    def sequence_files(self, sequence: str) -> list[Path]:
        folder = self.output / sequence
        return [folder / "annotation.json", folder / FRAME_MAP, *super().sequence_files(sequence)]

    def finish(self) -> None:
        super().finish()
        for sequence, scans in self.sequences.items():
            objects, frames = dict[str, Json](), []
            for index, (stem, detections) in enumerate(scans.items()):
                shown, figures = objects_and_figures(sequence, stem, detections)
                objects |= {item["key"]: item for item in shown}
                frames.append({"index": index, "figures": figures})
            head = {"description": "", "key": key_of(sequence), "tags": [], "framesCount": len(scans)}
            annotation, listing, *_ = self.sequence_files(sequence)
            write_json(annotation, head | {"objects": list(objects.values()), "frames": frames})
            write_json(listing, {index: f"{stem}.pcd" for index, stem in enumerate(scans)})


SUPERVISELY_EPISODES = LabelFormat(
    "supervisely_episodes", (".json",), _recognises, parse_episode, _Writer, labels_many=True
)
