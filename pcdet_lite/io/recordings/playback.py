"""Write clouds and results as an MCAP file of standard ROS 2 messages, which Foxglove and RViz play."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from mcap.writer import Writer
from scipy.spatial.transform import Rotation

from pcdet_lite.io.frame_names import stamp_in
from pcdet_lite.io.labels.base import class_color
from pcdet_lite.io.points.cloud import MAP_COORDINATE
from pcdet_lite.io.recordings.messages import typestore
from pcdet_lite.structures import Detections, Scene, Segmentation

FRAME, FIXED_FRAME = "lidar", "world"
FLOAT32 = 7  # of a PointField
CUBE, TEXT, ADD, DELETE_ALL = 1, 9, 0, 3  # of a Marker


class McapWriter:
    """One file for each sequence, with `/points`, `/boxes` and, where there are poses, `/tf`.

    It is written in place, so that what a killed run has written can be recovered.
    """

    def __init__(self, output: Path) -> None:
        self.output, self._open = output, ExitStack()
        self._file: _File | None = None

    def files(self, name: Path) -> list[Path]:
        return []

    def shared_files(self, names: Iterable[Path]) -> list[Path]:
        return sorted(set(map(self._path, names)))

    def write(self, name: Path, scene: Scene, result: Detections | Segmentation) -> None:
        if self._file is None or self._file.path != self._path(name):
            self.finish()
            self._file = _File(self._path(name), self._open)
        stamp, exact = round(1e9 * (scene.timestamp or 0)), stamp_in(name.stem)
        self._file.add(exact if exact and abs(exact - stamp) < 1000 else stamp, scene, result)

    def finish(self) -> None:
        self._open.close()

    def _path(self, name: Path) -> Path:
        return self.output / name.parent / "results.mcap"


class _File:
    def __init__(self, path: Path, stack: ExitStack) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        self.path, self.writer = path, Writer(stack.enter_context(path.open("xb")))
        self.writer.start(profile="ros2", library="pcdet-lite")
        stack.callback(self.writer.finish)
        self.channels: dict[str, int] = {}
        self.log_time, self.origin = -1, np.zeros(3)

    def add(self, stamp: int, scene: Scene, result: Detections | Segmentation) -> None:
        columns = {"intensity": scene.features["intensity"]} if "intensity" in scene.features else {}
        columns |= {"label": result.ids} if isinstance(result, Segmentation) else {}
        rows = np.column_stack([scene.xyz + scene.origin, *columns.values()])[np.isfinite(scene.xyz).all(axis=1)]
        if self.log_time < 0 and len(rows) and abs(rows[0, :3]).max() >= MAP_COORDINATE:  # viewers draw in float32
            self.origin = rows[0, :3].round(-2)
        rows[:, :3] -= self.origin
        self.log_time = max(stamp, self.log_time + 1)  # players go by this time, so it never goes back

        if scene.pose is not None:
            place = _xyz("Vector3", scene.pose[:3] @ np.append(self.origin, 1))
            turn = _message("geometry_msgs/Quaternion", *Rotation.from_matrix(scene.pose[:3, :3]).as_quat())
            transform = _message("geometry_msgs/Transform", place, turn)
            stamped = _message("geometry_msgs/TransformStamped", _header(stamp, FIXED_FRAME), FRAME, transform)
            self._publish("/tf", _message("tf2_msgs/TFMessage", [stamped]))
        self._publish("/points", _cloud(_header(stamp, FRAME), ["x", "y", "z", *columns], rows))
        if isinstance(result, Detections):
            self._publish("/boxes", _markers(_header(stamp, FRAME), result, self.origin))

    def _publish(self, topic: str, message: Any) -> None:
        store, name = typestore("cdr"), message.__msgtype__
        if topic not in self.channels:
            schema = self.writer.register_schema(
                name, "ros2msg", store.generate_msgdef(name, ros_version=2)[0].encode()
            )
            self.channels[topic] = self.writer.register_channel(topic, "cdr", schema, {"offered_qos_profiles": ""})
        data = bytes(store.serialize_cdr(message, name))
        self.writer.add_message(self.channels[topic], self.log_time, data, self.log_time)


def _cloud(header: Any, names: list[str], rows: np.ndarray) -> Any:
    fields = [_message("sensor_msgs/PointField", name, 4 * index, FLOAT32, 1) for index, name in enumerate(names)]
    data = np.ascontiguousarray(rows, "<f4").reshape(-1).view(np.uint8)
    layout = {"height": 1, "width": len(rows), "point_step": 4 * len(names), "row_step": len(data)}
    return _message(
        "sensor_msgs/PointCloud2", header, fields=fields, is_bigendian=False, data=data, is_dense=True, **layout
    )


def _markers(header: Any, detections: Detections, origin: np.ndarray) -> Any:
    """A translucent box and a caption for each object, coloured by track if there are tracks, or else by class."""
    markers = [_marker(header, "", 0, CUBE, DELETE_ALL, np.zeros(7), (0, 0, 0, 0))]
    ids = detections.track_ids
    for row, (box, name, score) in enumerate(zip(detections.boxes, detections.names, detections.scores, strict=True)):
        number, box = row if ids is None else int(ids[row]), np.r_[box[:3] - origin, box[3:]]
        color = [
            part / 255 for part in bytes.fromhex(class_color(detections.labels[row] if ids is None else number)[1:])
        ]
        above = np.r_[box[:2], box[2] + box[5] * 0.75, [box[5] / 3] * 3, 0]
        caption = f"{name} {score:.2f}" if ids is None else f"{name} {number}"
        markers.append(_marker(header, "boxes", number, CUBE, ADD, box, (*color, 0.4)))
        markers.append(_marker(header, "captions", number, TEXT, ADD, above, (*color, 1), caption))
    return _message("visualization_msgs/MarkerArray", markers)


def _marker(
    header: Any, group: str, number: int, kind: int, action: int, box: np.ndarray, color: tuple, text: str = ""
) -> Any:
    turn, nothing = (
        _message("geometry_msgs/Quaternion", 0, 0, np.sin(box[6] / 2), np.cos(box[6] / 2)),
        np.zeros(0, "u1"),
    )
    return _message(
        "visualization_msgs/Marker",
        header,
        group,
        number,
        kind,
        action,
        pose=_message("geometry_msgs/Pose", _xyz("Point", box[:3]), turn),
        scale=_xyz("Vector3", box[3:6]),
        color=_message("std_msgs/ColorRGBA", *color),
        lifetime=_message("builtin_interfaces/Duration", 0, 0),
        texture=_message("sensor_msgs/CompressedImage", header, "", nothing),
        mesh_file=_message("visualization_msgs/MeshFile", "", nothing),
        text=text,
        **dict.fromkeys(("points", "colors", "uv_coordinates"), ()),
        **dict.fromkeys(("texture_resource", "mesh_resource"), ""),
        **dict.fromkeys(("frame_locked", "mesh_use_embedded_materials"), False),
    )


def _header(stamp: int, frame: str) -> Any:
    return _message("std_msgs/Header", _message("builtin_interfaces/Time", *divmod(stamp, 10**9)), frame)


def _xyz(kind: str, values: np.ndarray) -> Any:
    return _message(f"geometry_msgs/{kind}", *values.tolist())


def _message(name: str, /, *values: Any, **fields: Any) -> Any:
    return typestore("cdr").types[name.replace("/", "/msg/")](*values, **fields)
