"""The scans of one recording."""

import itertools
import logging
import struct
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rosbags.serde import SerdeError

from pcdet_lite.io.points.cloud import AXES, PointCloud
from pcdet_lite.io.points.pcd import unpack_colour
from pcdet_lite.io.recordings.clouds import Header, is_cloud, read_columns, read_header
from pcdet_lite.io.recordings.containers import Container, Message, Topic
from pcdet_lite.io.recordings.transforms import Transforms, holds_poses
from pcdet_lite.structures import Scene, UserError

log = logging.getLogger(__name__)

PACKET_WORDS = ("packet", "velodynescan", "pandarscan", "rslidarscan", "udpframe")  # in the types of raw lidar data
DECODING_ERRORS = (SerdeError, ValueError, KeyError, IndexError, struct.error)


@dataclass(frozen=True)
class RecordedScan:
    recording: Path
    name: str  # its stamp, and `_1` and so on where that repeats
    stamp: int  # nanoseconds
    pose: np.ndarray | None
    message: Message

    def read(self, own_names: bool = False) -> Scene:
        """The points that had a return. With `own_names`, the fields are named as in the message, and not by us."""
        where = Path(f"{self.recording}, scan {self.name}")
        try:
            columns = read_columns(self.message)
        except DECODING_ERRORS as error:
            raise UserError(f"{where} is damaged: {error}.") from None
        if not any(map(len, columns.values())):  # a driver that is starting up may send no fields either
            columns = dict.fromkeys(AXES, np.zeros(0, np.float32)) | columns
        cloud = PointCloud.from_columns(where, *unpack_colour(list(columns), list(columns.values())))
        features = {name: values for name, values in columns.items() if name.lower() not in AXES}
        scene = Scene(str(where), cloud.xyz, features if own_names else cloud.features)
        return scene.take(np.isfinite(cloud.xyz).all(axis=1) & cloud.xyz.any(axis=1))


class Recording:
    """The clouds of one topic in a ROS 1 bag, a ROS 2 folder or an MCAP file. `topic` may be None if there is one."""

    def __init__(self, path: Path, topic: str | None) -> None:
        self.path, self._container = path, Container(path)
        self._topics = _choose(path, self._container.counts, topic)
        self.count = sum(self._container.counts[own] for own in self._topics)

    def scans(self, every: int = 1, with_poses: bool = False) -> Iterator[RecordedScan]:
        """In the order of recording, one at a time. A cloud with no stamp gets the time when it was recorded."""
        topics = list(filter(holds_poses, self._container.counts)) if with_poses else []
        transforms, repeats, posed = Transforms(self._container.messages(topics)), Counter[int](), 0
        for message in itertools.islice(self._container.messages(self._topics), 0, None, every):
            try:
                header = read_header(message)
            except DECODING_ERRORS:  # reading the scan will say so
                header = Header(0, "", 0)
            stamp = header.stamp or message.log_time
            name, pose = f"{stamp}_{repeats[stamp]}".removesuffix("_0"), transforms.pose(header.frame, stamp)
            repeats[stamp], posed = repeats[stamp] + 1, posed + (pose is not None)
            yield RecordedScan(self.path, name, stamp, pose, message)
        if not repeats:
            raise UserError(f"No cloud can be read from {self.path}. Copy it again.")
        if repeated := repeats.total() - len(repeats):
            log.warning(f"{repeated:,} scan(s) of {self.path} repeat a stamp. Their names end in _1, _2 and so on.")
        if with_poses:
            log.info(f"The /tf and odometry of {self.path.name} give poses for {posed:,} of {repeats.total():,} scans.")


def _choose(path: Path, counts: Counter[Topic], wanted: str | None) -> list[Topic]:
    clouds = list(filter(is_cloud, counts))
    if not clouds:
        advice = "Record a topic of type sensor_msgs/PointCloud2, or Livox's CustomMsg."
        if any(word in topic.type.lower() for topic in counts for word in PACKET_WORDS):
            advice = (
                "The lidar's data is in raw packets. Run the sensor's driver on the recording first, and record the "
                "PointCloud2 topic that it publishes."
            )
        raise UserError(f"{path} holds no point cloud. It holds:\n{_listed(counts, list(counts))}\n{advice}")
    chosen = [topic for topic in clouds if wanted is None or topic.name.lstrip("/") == wanted.lstrip("/")]
    if len({topic.name for topic in chosen}) != 1:
        problem = "has several cloud topics" if wanted is None else f"has no clouds on {wanted}"
        raise UserError(f"{path} {problem}. Choose one, as in topic={clouds[0].name}:\n{_listed(counts, clouds)}")
    return chosen


def _listed(counts: Counter[Topic], topics: list[Topic]) -> str:
    lines = [f"  {topic.name}: {counts[topic]:,} × {topic.type}" for topic in sorted(topics)]
    return "\n".join(lines) or "  no message"
