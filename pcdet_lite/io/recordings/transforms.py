"""Where the lidar was, from a recording's /tf, /tf_static and odometry."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from rosbags.serde import SerdeError

from pcdet_lite.io.recordings.containers import Message, Topic
from pcdet_lite.io.recordings.messages import ENCODINGS, ODOMETRY, TRANSFORMS, decode, nanoseconds
from pcdet_lite.io.trajectory import Trajectory


class _Link:
    """The poses of one frame in another, over time."""

    def __init__(self, parent: str, child: str, is_static: bool) -> None:
        self.parent, self.child, self.is_static = parent, child, is_static
        self.stamps, self.values = array("q"), array("d")

    def add(self, stamp: int, place: Any, turn: Any) -> None:
        self.stamps.append(stamp)
        self.values.extend((place.x, place.y, place.z, turn.x, turn.y, turn.z, turn.w))

    @cached_property
    def trajectory(self) -> Trajectory:
        return Trajectory(np.asarray(self.stamps), np.asarray(self.values).reshape(-1, 7))

    @cached_property
    def is_fixed(self) -> bool:
        """ROS 1 often repeats a sensor's mount on /tf."""
        return self.is_static or not np.ptp(np.asarray(self.values).reshape(-1, 7), axis=0).any()

    @cached_property
    def span(self) -> tuple[int, int]:
        return min(self.stamps), max(self.stamps)

    def at(self, stamp: int) -> np.ndarray | None:
        return self.trajectory.at(self.stamps[-1] if self.is_fixed else stamp)


def holds_poses(topic: Topic) -> bool:
    return topic.encoding in ENCODINGS and topic.type in (ODOMETRY, *TRANSFORMS)


class Transforms:
    """The tree of coordinate frames, from messages of the topics that `holds_poses`."""

    def __init__(self, messages: Iterable[Message]) -> None:
        links: dict[tuple[str, str, str], _Link] = {}

        def link(source: str, stamped: Any, is_static: bool = False) -> _Link:
            key = source, stamped.header.frame_id.lstrip("/"), stamped.child_frame_id.lstrip("/")
            return links.get(key) or links.setdefault(key, _Link(*key[1:], is_static))

        for message in messages:
            with suppress(SerdeError, ValueError):  # the poses around a damaged message still serve
                content, topic = decode(message), message.topic
                if topic.type == ODOMETRY:
                    pose = content.pose.pose
                    link(topic.name, content).add(nanoseconds(content.header), pose.position, pose.orientation)
                    continue
                for stamped in content.transforms:
                    own, pose = link("", stamped, topic.name.endswith("tf_static")), stamped.transform
                    own.add(nanoseconds(stamped.header), pose.translation, pose.rotation)

        by_source = defaultdict(list)
        for (source, *_), own in sorted(links.items(), key=lambda item: len(item[1].stamps)):
            by_source[bool(source)].append(own)
        self._parents = {own.child: own for own in by_source[False]}  # of two parents, the more frequent
        self._odometry = by_source[True][::-1]

    def pose(self, frame: str, stamp: int) -> np.ndarray | None:
        """[4, 4] from `frame` to a fixed frame. None where the poses do not cover the stamp.

        Sources have fixed frames of their own, so only the one that lasts longest is used.
        """
        root, chain = self._chain(frame.lstrip("/"))
        duration = _duration(chain)
        for odometry in self._odometry:
            other_root, mount = self._chain(odometry.child)
            shared = [own for own in chain if own in mount]
            parts = [[own for own in part if own not in shared] for part in (chain, mount)]
            if other_root == root and _duration([odometry, *parts[0], *parts[1]]) >= duration:
                sensor, body, moved = (_product(part, stamp) for part in (*parts, [odometry]))
                return (
                    None if sensor is None or body is None or moved is None else moved @ np.linalg.solve(body, sensor)
                )
        return _product(chain, stamp) if duration >= 0 else None

    def _chain(self, frame: str) -> tuple[str, list[_Link]]:
        """The root, and the links up to it. It ends at `odom`, which unlike `map` never jumps (REP 105)."""
        chain: list[_Link] = []
        while (own := self._parents.get(frame)) and own not in chain:
            if "odom" in frame and not all(link.is_fixed for link in chain):
                break
            chain.append(own)
            frame = own.parent
        return frame, chain


def _product(chain: Sequence[_Link], stamp: int) -> np.ndarray | None:
    pose = np.eye(4)
    for link in chain:
        if (step := link.at(stamp)) is None:
            return None
        pose = step @ pose
    return pose


def _duration(chain: Sequence[_Link]) -> int:
    """The nanoseconds that all the moving links cover. It is below 0 if none moves."""
    spans = [link.span for link in chain if not link.is_fixed]
    return min(end for _, end in spans) - max(start for start, _ in spans) if spans else -1
